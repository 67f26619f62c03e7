-- For wrk: sends the calls of a file in turn, and counts every answer that is not the expected one.
local requests, turn, expected, threads = {}, 0, string.rep("x", 1024), {}
wrong = 0

function setup(thread) table.insert(threads, thread) end

function init(args)
  local length = tonumber(args[2])
  local body = length > 0 and string.rep("x", length) or nil
  for line in io.lines(args[1]) do
    local path, token = line:match("(%S+) (%S+)")
    local headers = { Authorization = "Bearer " .. token, ["Content-Type"] = body and "application/octet-stream" }
    table.insert(requests, wrk.format(body and "POST" or "GET", path, headers, body))
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function response(status, _, body)
  if status ~= 200 or body ~= expected then wrong = wrong + 1 end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = threads[1]:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout
  print(string.format('{"count": %d, "wrong": %d, "p99": %f}', summary.requests, failed, latency:percentile(99) / 1000))
end
