-- A batch of lists that are each one charge: the hot path of every limiter.
--
-- KEYS     the meters, each once
-- ARGV[1]  a nonce for each key, then groups of neighbouring keys that are charged alike: the last
--          key, how many times each is charged, the cost, and the meter's algorithm and settings
-- Reply    `now`, then for each key the meter that it held before, NOTHING or SOMETHING_ELSE
--
-- The script only stores the results. The client works out each caller's outcome from the reply,
-- with core's own code. A meter carries its end, so no deadline is read. A key that holds
-- something else is left alone, and the client takes its charges to lists.lua.

local NOTHING, SOMETHING_ELSE = '\0', '\1'

local found = call('MGET', unpack(KEYS))
local first, at = 1, 8 * #KEYS + 1
while first <= #KEYS do
  local last, times, cost, algorithm, a, b, c, next_group = scan('<BBdBddd', input, at)
  for key = first, last do
    local old, nonce = found[key], scan('<d', input, 8 * key - 7)
    local is_meter, value, ends = pcall(gauges[algorithm], old, cost, times, nonce, a, b, c)
    if not is_meter then
      found[key] = SOMETHING_ELSE
    elseif not old then
      -- MGET answers for a key of another type as for a missing one.
      local was_absent = value and call('SET', KEYS[key], value, 'PXAT', format('%d', ends), 'NX')
        or call('EXISTS', KEYS[key]) == 0
      found[key] = was_absent and NOTHING or SOMETHING_ELSE
    elseif value then
      call('SET', KEYS[key], value, 'PXAT', format('%d', ends))
    end
  end
  first, at = last + 1, next_group
end
return pack('<d', now) .. table.concat(found)
