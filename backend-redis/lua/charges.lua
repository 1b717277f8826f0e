-- A batch of lists that hold only charges: the hot path of every limiter.
--
-- KEYS     the meters, each once
-- ARGV[1]  the charges, as wire/charges.rs packs them
-- Reply    `now`, then for each key the meter that it held before, or NOTHING. If any key holds
--          something else, the reply is empty, and the client takes the batch to lists.lua.
--
-- The script only stores the results. The client works out each caller's outcomes from the reply,
-- with core's own code. A meter carries its end, so no deadline is read.

local NOTHING = '\0'
-- A charge's place in its list. Any other is the last of a dry run.
local ALONE, NOT_LAST, LAST = 0, 1, 2

local stored = call('MGET', unpack(KEYS))
local values = { unpack(stored) }

local all_are_meters = pcall(function()
  local at, refused = 1, false
  while at <= #input do
    local times, place, key, algorithm, a, b, c, cost, nonce, after = scan('<BBHBddddd', input, at)
    local value, _, limit, used = gauges[algorithm](values[key], cost, times, nonce, a, b, c)
    if place == ALONE then
      values[key] = value or values[key]
    else
      refused = refused or not limit or cost > limit - used
      assign(values, key, value or values[key])
      if place ~= NOT_LAST then
        if refused or place ~= LAST then
          undo()
        end
        journaled, refused = 0, false
      end
    end
    at = after
  end
end)

-- MGET answers for a key of another type as for a missing one.
local missing = {}
for key = 1, #KEYS do
  if not stored[key] then
    missing[#missing + 1], stored[key] = KEYS[key], NOTHING
  end
end
if not all_are_meters or #missing > 0 and call('EXISTS', unpack(missing)) > 0 then
  return ''
end

-- SETRANGE costs a third of a SET with a deadline. A lone key can afford to have its TTL put back.
local keeps_deadlines = #KEYS > 1
for key = 1, #KEYS do
  local old, value = stored[key], values[key]
  if value and value ~= old then
    local ends = scan(END_LAYOUT, value, END_POSITION)
    if keeps_deadlines and old ~= NOTHING and ends == scan(END_LAYOUT, old, END_POSITION) then
      call('SETRANGE', KEYS[key], '0', value)
    else
      call('SET', KEYS[key], value, 'PXAT', format('%d', ends))
    end
  end
end
stored[0] = pack('<d', now)
return table.concat(stored, '', 0)
