-- Prepaid quotas, which have no settings: grant.lua loads their allowance.

local QUOTA, QUOTA_LAYOUT = 0x14FC, '<HI6I8I8I8I8I8I8'
local NEVER_LOADED, LOADED, INVALIDATED = 0, 1, 2

-- The generation, end, stage, allowance, spending, lease and number of its holders.
local function read_quota(value)
  local generation, ends, stage, granted, spent, lease, holders =
    read_meter(value, QUOTA, QUOTA_LAYOUT, 56)
  if generation and stage > INVALIDATED then
    error(UNREADABLE, 0)
  end
  return generation, ends, stage, granted, spent, lease, holders
end

gauges[4] = function(value, _, cost, times)
  local UNLOADED = 18
  local generation, ends, stage, granted, spent, lease, holders = read_quota(value)
  if stage ~= LOADED then
    return false, false, UNLOADED
  end
  local taken = fitting(granted - spent, cost, times)
  local charged = taken > 0
    and pack(QUOTA_LAYOUT, QUOTA, generation, ends, stage, granted, spent + taken, lease, holders)
  return charged, false, ends, granted, spent, generation, ends, ends, ends
end

corrections[4] = function(value, anchor, cost, actual)
  local generation, ends, stage, granted, spent, lease, holders = read_quota(value)
  if generation then
    spent = corrected(spent, cost, actual)
    local settled = spent
      and pack(QUOTA_LAYOUT, QUOTA, generation, ends, stage, granted, spent, lease, holders)
    return generation, anchor, settled, ends
  end
end
