-- Prepaid quotas, which have no settings: grant.lua loads their allowance.
-- Stored: the stage (n1), the allowance (n2), the spending (n3), and the lease (n4 and n5).

local UNLOADED = 18

if generation and n1 == LOADED then
  limit, used, anchor, reset_at, retry_at = n2, n3, ends, ends, ends
  local taken = fitting(limit - used, cost, times)
  new_value = taken > 0
    and pack(QUOTA_LAYOUT, header, generation, ends, LOADED, limit, used + taken, n4, n5)
else
  obstacle = UNLOADED
end
