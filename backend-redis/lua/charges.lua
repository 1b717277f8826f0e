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
-- A charge's place in its list. 1 is any but the last of several.
local ALONE, LAST, LAST_OF_DRY_RUN = 0, 2, 3

local stored = call('MGET', unpack(KEYS))
local values, counts = { unpack(stored) }, {}

local all_are_meters = pcall(function()
  local at, refused = 1, false
  while at <= #input do
    local first, last, place, times, algorithm, a, b, c, cost, nonce_at =
      scan('<HHBBBdddd', input, at)
    local gauge = gauges[algorithm]
    for key = first, last do
      local value, count, _, limit, used =
        gauge(values[key], counts[key], cost, times, nonce_at, a, b, c)
      nonce_at = nonce_at + NONCE_SIZE
      if place ~= ALONE then
        refused = refused or not limit or cost > limit - used
        if value then
          assign(values, key, value)
        end
        if value or count then
          assign(counts, key, count)
        end
      elseif count then
        counts[key] = count
      elseif value then
        values[key], counts[key] = value, false
      end
    end
    if place >= LAST then
      if refused or place == LAST_OF_DRY_RUN then
        undo()
      end
      journaled, refused = 0, false
    end
    at = nonce_at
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

local END_POSITION, COUNT_OFFSET = 9, '16'
for key = 1, #KEYS do
  local value, count = values[key], counts[key]
  -- SETRANGE costs a third of a SET with a deadline. A lone key can afford to get its TTL back.
  if count and value == stored[key] and #KEYS > 1 then
    call('SETRANGE', KEYS[key], COUNT_OFFSET, pack('<I8', count))
  elseif count or value and value ~= stored[key] then
    local ends = scan('<I8', value, END_POSITION)
    call('SET', KEYS[key], count and with_count(value, count) or value, 'PXAT', format('%d', ends))
  end
end
stored[0] = pack('<d', now)
return table.concat(stored, '', 0)
