-- A batch of lists that are each one charge: the hot path of every limiter.
--
-- KEYS     the meters, each once
-- ARGV[1]  runs of equal charges on one meter, as wire/charges.rs packs them
-- Reply    `now`, then what each key held before, or a zero byte for nothing
--
-- The script only stores the result. The client works out each caller's outcome from what the
-- key held, with core's own code. A meter carries its end, so no deadline is read. If any key
-- holds something other than its meter, the fault ends the script before it writes, and the
-- client sends the batch to lists.lua instead.

function main()
  local KEYS = KEYS
  local count = #KEYS
  local found = call('MGET', unpack(KEYS))
  local values, deadlines = {}, {}

  local at, size = 1, #input
  local gauge, cost, a, b, c
  while at <= size do
    local key, times, nonce, algorithm
    key, times, nonce, algorithm, at = scan('<BBdB', input, at)
    -- A run without an algorithm has the settings and the cost of the one before it.
    if algorithm > 0 then
      gauge = gauges[algorithm]
      a, b, c, cost, at = scan('<dddd', input, at)
    end
    local value, ends = gauge(values[key] or found[key], cost, times, nonce, a, b, c)
    if value then
      values[key], deadlines[key] = value, ends
    end
  end

  -- MGET answers for a key of another type as for a missing one.
  local strings = count
  for key = 1, count do
    if not found[key] then
      found[key], strings = '\0', strings - 1
    end
  end
  if strings < count and call('EXISTS', unpack(KEYS)) > strings then
    error(NOT_THIS_METER, 0)
  end

  local deadline, deadline_text
  for key = 1, count do
    local value = values[key]
    if value then
      if deadlines[key] ~= deadline then
        deadline = deadlines[key]
        deadline_text = string.format('%d', deadline)
      end
      call('SET', KEYS[key], value, 'PXAT', deadline_text)
      wrote = true
    end
  end
  return pack('<d', now) .. table.concat(found)
end
