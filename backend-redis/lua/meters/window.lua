-- Fixed windows. Settings: limit, length, and the end of a calendar window or 0 for first-hit.
-- Stored: the usage.

do
  local WINDOW, HEADER, LAYOUT, USAGE_OFFSET = 13, 0x11FC, '<HI6I8I8', '16'

  operations[WINDOW] = function(key, nonce, times, cost, limit, length, calendar_end)
    local generation, old_end, used = load_meter(key, HEADER, LAYOUT, 24)
    local ends, is_new = old_end, false
    if calendar_end > 0 and (now >= calendar_end or now < calendar_end - length) then
      return found, true
    elseif not generation or ends - length - now > length then
      generation, ends, used = nonce, calendar_end > 0 and calendar_end or now + length, 0
      is_new = true
    end
    local taken = fitting(limit, used, cost, times)
    if taken and taken > 0 then
      if key <= last_sole and not is_new then
        -- Windows differ but usages recur, so Lua seldom makes a new string for one.
        changes[key], values[key] = USAGE_OFFSET, pack('<I8', used + taken)
      else
        put_meter(key, pack(LAYOUT, HEADER, generation, ends, used + taken), ends, old_end)
      end
    end
    return found, not taken, limit, used, ends, generation, ends
  end

  correctors[WINDOW] = function(key, its_generation, anchor, _, cost, actual)
    local generation, ends, used = load_meter(key, HEADER, LAYOUT, 24)
    if generation == its_generation and now < anchor then
      used = corrected(used, cost, actual)
      if key <= last_sole and used > 0 then
        changes[key], values[key] = USAGE_OFFSET, pack('<I8', used)
      else
        put(key, used > 0 and pack(LAYOUT, HEADER, generation, ends, used))
      end
      return used > 0 and anchor or now
    end
  end
end
