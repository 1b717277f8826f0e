-- Prepaid quotas, which have no settings, and the steps in loading their allowance.
-- Stored: the stage, the allowance, the spending, the lease and the number of its holders. A
-- load's `not_before` stands in for the lease while it is loaded, and else for the allowance.

do
  local QUOTA, HEADER, LAYOUT = 16, 0x14FC, '<HI6I8I8I8I8I8I8'
  local GRANT = 11
  local NEVER_LOADED, LOADED, INVALIDATED = 0, 1, 2

  -- The quota that is being worked on. If there is none, it has no generation and was never loaded.
  local generation, old_end, stage, granted, spent, lease, holders, not_before

  local function load_quota(key)
    generation, old_end, stage, granted, spent, lease, holders = load_meter(key, HEADER, LAYOUT, 56)
    if not generation then
      old_end, stage, granted, spent, lease, holders, not_before = now, NEVER_LOADED, 0, 0, 0, 0, 0
    elseif stage == LOADED then
      not_before, lease = lease, 0
    elseif stage <= INVALIDATED then
      not_before, granted = granted, 0
    else
      error(UNREADABLE, 0)
    end
  end

  local function put_quota(key, ends)
    local is_loaded = stage == LOADED
    put_meter(key, pack(LAYOUT, HEADER, generation, ends, stage,
      is_loaded and granted or not_before, spent, is_loaded and not_before or lease, holders),
      ends, old_end)
  end

  operations[QUOTA] = function(key, _, times, cost)
    load_quota(key)
    local before = spent
    local taken = stage == LOADED and not_before <= now and fitting(granted, spent, cost, times)
    if taken and taken > 0 then
      spent = spent + taken
      put_quota(key, old_end)
    end
    return found, not taken, granted, before, old_end, generation, old_end
  end

  correctors[QUOTA] = function(key, its_generation, anchor, _, cost, actual)
    load_quota(key)
    if generation == its_generation and now < anchor then
      spent = corrected(spent, cost, actual)
      put_quota(key, old_end)
      return anchor
    end
  end

  -- A late excess needs no allowance. Its setting is the end of the period.
  late_chargers[QUOTA] = function(key, nonce, _, excess, period_end)
    load_quota(key)
    if stage == NEVER_LOADED and period_end <= now then
      return found, true
    end
    generation, spent = generation or nonce, in_range(spent + excess)
    put_quota(key, stage == NEVER_LOADED and math.max(old_end, period_end) or old_end)
  end

  operations[GRANT] = function(key, number, step, allowance, used, period_end, earliest)
    local LEASE, LOAD, RELEASE, INVALIDATE = 1, 2, 3, 4
    local LEASED, ALREADY_LOADED, STALE, DONE = 22, '\23', '\24', '\25'
    local LEASE_TTL = 600000
    load_quota(key)
    local ends, outcome, is_leased = old_end, DONE, holders > 0 and lease == number
    local unloaded = stage == LOADED and INVALIDATED or stage

    if step == LEASE then
      if stage == LOADED and not_before <= now then
        return ALREADY_LOADED, true
      elseif not generation then
        generation, ends = number, now + LEASE_TTL
      end
      lease = holders == 0 and number or lease
      stage, holders = unloaded, math.min(holders + 1, MAX_COUNT)
      outcome = pack('<Bi8', LEASED, lease)
    elseif step == LOAD then
      if not is_leased or now >= period_end then
        return STALE, true
      elseif stage == NEVER_LOADED then
        spent = math.min(spent + used, MAX_COUNT)
      elseif now < not_before and period_end < ends then
        generation, spent = number, used
      end
      ends, not_before, stage, granted, holders = period_end, earliest, LOADED, allowance, 0
    elseif step == RELEASE and is_leased then
      holders = holders - 1
    elseif step == INVALIDATE and generation then
      stage, holders = unloaded, 0
    else
      return DONE
    end

    lease = holders > 0 and lease or 0
    if holders == 0 and stage == NEVER_LOADED and spent == 0 then
      put(key, false)
    else
      put_quota(key, ends)
    end
    return outcome
  end
end
