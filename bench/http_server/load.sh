#!/bin/sh
# Usage: load.sh WORKLOAD COUNT PORT, as a child of the server.
# Checks the server's answer, loads it, and prints the time that COUNT requests take at wrk's rate.
set -eu

url=http://127.0.0.1:$3/
case $1 in
  text) expected='Hello, world!' ;;
  json) expected='{"id":"42"}' url=${url}users/42 ;;
  large) expected=$(printf '%065536d' 0) ;;
esac
[ "$(curl --disable --silent --noproxy '*' "$url")" = "$expected" ] || { echo "wrong answer from $url"; exit 1; }

wrk -t1 -c64 -d1s "$url" >/dev/null # for the peers' compilers to warm up
wrk -t1 -c64 -d3s "$url" | awk -v count="$2" -v status="/proc/$PPID/status" '
  /Socket errors|Non-2xx/ { print; failed = 1 }
  /requests in/ { served = $1 }
  /^Requests\/sec/ { rate = $2 }
  END {
    if (failed || served < count) exit 1
    while ((getline < status) > 0) if ($1 == "VmHWM:") peak = $2
    printf "work=%d ms=%f peak_kb=%d\n", count, count * 1000 / rate, peak
  }'
