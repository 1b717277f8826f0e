-- Fixed windows. Settings: limit, length, and the end of a calendar window or 0 for first-hit.

do
  local HEADER, LAYOUT, SIZE = 0x11FC, '<HI6I8I8', 24
  local OUTSIDE_WINDOW = 17

  gauges[1] = function(value, count, cost, times, nonce_at, limit, length, calendar_end)
    local generation, ends, used = read_meter(value, HEADER, LAYOUT, SIZE)
    if calendar_end > 0 and (now >= calendar_end or now < calendar_end - length) then
      return false, false, OUTSIDE_WINDOW
    end
    -- A window that starts more than its length ahead is from before the clock stepped back.
    local is_new = not generation or ends - length - now > length
    if is_new then
      generation = scan('<d', input, nonce_at)
      ends, used = calendar_end > 0 and calendar_end or now + length, 0
    else
      used = count or used
    end
    local taken = fitting(limit - used, cost, times)
    return is_new and taken > 0 and pack(LAYOUT, HEADER, generation, ends, taken),
      not is_new and taken > 0 and used + taken, ends,
      limit, used, generation, ends, ends, cost <= limit and ends
  end

  corrections[1] = function(value, anchor, cost, actual)
    local generation, ends, used = read_meter(value, HEADER, LAYOUT, SIZE)
    if generation then
      used = corrected(used, cost, actual)
      local corrected_value = used and pack(LAYOUT, HEADER, generation, ends, used)
      return generation, anchor, corrected_value, ends, used == 0
    end
  end
end
