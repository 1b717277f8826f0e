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
local END_POSITION, N1_OFFSET = 9, '16'

local stored = call('MGET', unpack(KEYS))

-- MGET answers for a key of another type as for a missing one.
local missing
for key = 1, #KEYS do
  if not stored[key] then
    missing = missing or {}
    missing[#missing + 1] = KEYS[key]
  end
end
if missing and call('EXISTS', unpack(missing)) > 0 then
  return ''
end

-- By key: the value to store, and the n1 to write over it or over the stored one. A patch costs a
-- third of a SET with a deadline, but a lone key can afford to get its TTL back.
local values, patches = {}, {}
local may_patch = #KEYS > 1

local at, refused = 1, false
while at <= #input do
  local first, last, place, times, algorithm, a, b, c, cost, nonce_at =
    scan('<HHBBBdddd', input, at)
  for key = first, last do
    local value = values[key] or stored[key]
    --#include unpack_meter.lua
    if not is_sound then
      return ''
    end
    n1 = patches[key] or n1
    --#include gauge.lua
    nonce_at = nonce_at + NONCE_SIZE

    if place ~= ALONE then
      -- Only a batch with such a charge has journal.lua, which `assign` and `undo` come from.
      refused = refused or obstacle or cost > limit - used
      if new_value then
        assign(values, key, new_value)
      end
      if new_n1 or new_value and patches[key] then
        assign(patches, key, new_n1)
      end
    elseif new_n1 then
      patches[key] = new_n1
    elseif new_value then
      values[key], patches[key] = new_value, nil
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

-- Most counts recur, and are packed once.
local packed = may_patch and {}
for key = 1, #KEYS do
  local value, n1 = values[key], patches[key]
  if n1 then
    packed[n1] = packed[n1] or pack('<I8', n1)
  end
  if value then
    value = n1 and value:sub(1, 16) .. packed[n1] .. value:sub(25) or value
    call('SET', KEYS[key], value, 'PXAT', format('%d', (scan('<I8', value, END_POSITION))))
  elseif n1 then
    call('SETRANGE', KEYS[key], N1_OFFSET, packed[n1])
  end
  stored[key] = stored[key] or NOTHING
end
stored[0] = pack('<d', now)
return table.concat(stored, '', 0)
