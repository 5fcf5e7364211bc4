local common = require "bench.pool.common"
local uv = require "luv"

local function read_file(path, callback)
  uv.fs_open(path, "r", 0, function(open_error, fd)
    assert(fd, open_error)
    uv.fs_fstat(fd, function(stat_error, stat)
      assert(stat, stat_error)
      uv.fs_read(fd, stat.size, 0, function(read_error, data)
        uv.fs_close(fd, function(close_error)
          callback(read_error or close_error, data)
        end)
      end)
    end)
  end)
end

local STREAM = { socktype = "stream" }
local function look_up(host, callback)
  uv.getaddrinfo(host, nil, STREAM, callback)
end

require("bench.harness.workload")({
  read_64 = common.with_callbacks(uv.run, 64, read_file, common.paths, string.len),
  read_1 = common.with_callbacks(uv.run, 1, read_file, common.paths, string.len),
  stat_64 = common.with_callbacks(uv.run, 64, uv.fs_stat, common.paths, common.size_of_stat),
  lookup_64 = common.with_callbacks(uv.run, 64, look_up, common.hosts, common.one_if_found),
}, function()
  return uv.hrtime() / 1e6
end)
