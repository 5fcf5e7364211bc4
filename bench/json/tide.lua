require "bench.json.workloads"(require "tide.json")
