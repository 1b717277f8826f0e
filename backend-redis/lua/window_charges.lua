-- charges.lua for a batch that has only fixed windows, with window.lua's gauge written in line.
-- Keys, argument and reply are the same.
--
-- This is the most common call by far, and defining and calling functions would double its cost.

local NOTHING, SOMETHING_ELSE = '\0', '\1'
local HEADER, LAYOUT, SIZE, USED_OFFSET = 0x11FC, '<HI6I8I8', 24, '16'

local found = call('MGET', unpack(KEYS))
-- A batch of several keys changes only the count of a running window, at half the cost of a
-- SET. Most counts recur, and are packed once.
local packed_counts = #KEYS > 1 and {}

local first, at = 1, 8 * #KEYS + 1
while first <= #KEYS do
  local last, times, cost, limit, length, calendar_end, next_group = scan('<BBdxddd', input, at)
  if calendar_end > 0 and (now >= calendar_end or now < calendar_end - length) then
    times = 0
  end
  local total, latest_end = cost * times, now + 2 * length

  for key = first, last do
    local old = found[key]
    local header, generation, ends, used
    if old and #old == SIZE then
      header, generation, ends, used = scan(LAYOUT, old)
    end

    if old and (header ~= HEADER or ends >= INSTANT_LIMIT or used > MAX_COUNT) then
      found[key] = SOMETHING_ELSE
    elseif old and now < ends and ends <= latest_end then
      local room = limit - used
      if total > 0 and cost <= room then
        used = used + (total <= room and total or room - room % cost)
        if packed_counts then
          local count = packed_counts[used]
          if not count then
            count = pack('<I8', used)
            packed_counts[used] = count
          end
          call('SETRANGE', KEYS[key], USED_OFFSET, count)
        else
          call('SET', KEYS[key], pack(LAYOUT, HEADER, generation, ends, used),
            'PXAT', format('%d', ends))
        end
      end
    elseif total > 0 and cost <= limit then
      generation = scan('<d', input, 8 * key - 7)
      ends = calendar_end > 0 and calendar_end or now + length
      used = total <= limit and total or limit - limit % cost
      local stored = call('SET', KEYS[key], pack(LAYOUT, HEADER, generation, ends, used),
        'PXAT', format('%d', ends), old and 'XX' or 'NX')
      found[key] = old or stored and NOTHING or SOMETHING_ELSE
    elseif not old then
      found[key] = call('EXISTS', KEYS[key]) == 0 and NOTHING or SOMETHING_ELSE
    end
  end
  first, at = last + 1, next_group
end
return pack('<d', now) .. table.concat(found)
