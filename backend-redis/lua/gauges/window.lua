-- Fixed windows. Settings: limit, length, and the end of a calendar window or 0 for first-hit.
-- Stored: the usage (n1).

local OUTSIDE_WINDOW = 17
local length, calendar_end = b, c

if calendar_end > 0 and (now >= calendar_end or now < calendar_end - length) then
  obstacle = OUTSIDE_WINDOW
else
  -- A window that starts more than its length ahead is from before the clock stepped back.
  local is_new = not generation or ends - length - now > length
  if is_new then
    generation = scan('<d', input, nonce_at)
    ends = calendar_end > 0 and calendar_end or now + length
  end
  limit, used = a, is_new and 0 or n1
  anchor, reset_at, retry_at = ends, ends, cost <= limit and ends

  local taken = fitting(limit - used, cost, times)
  if taken > 0 and may_patch and not is_new then
    new_n1 = used + taken
  elseif taken > 0 then
    new_value = pack(WINDOW_LAYOUT, header, generation, ends, used + taken)
  end
end
