require "bench.json.workloads"(require "cjson")
