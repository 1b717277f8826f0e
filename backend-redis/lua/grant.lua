-- The steps in loading a quota's allowance.

do
  local GRANT = 12
  local LEASE, LOAD, RELEASE, INVALIDATE = 1, 2, 3, 4
  local LEASED, ALREADY_LOADED, STALE, DONE = 22, '\23', '\24', '\25'
  local LEASE_TTL = 600000

  operations[GRANT] = function(key, at)
    local step, number, allowance, used, period_end, after = scan('<Bdddd', input, at)
    local header, generation, ends, stage, granted, spent, lease, holders = load_meter(key, QUOTA)
    local is_leased = generation and holders > 0 and lease == number
    local outcome = DONE

    if step == LEASE then
      if stage == LOADED then
        return ALREADY_LOADED, after, true
      elseif not generation then
        generation, ends, stage, granted, spent, holders =
          number, now + LEASE_TTL, NEVER_LOADED, 0, 0, 0
      end
      lease = holders == 0 and number or lease
      holders = math.min(holders + 1, MAX_COUNT)
      outcome = pack('<Bi8', LEASED, lease)
    elseif step == LOAD then
      if not is_leased or now >= period_end then
        return STALE, after, true
      end
      spent = stage == NEVER_LOADED and used or spent
      ends, stage, granted, holders = period_end, LOADED, allowance, 0
    elseif step == RELEASE and is_leased then
      holders = holders - 1
    elseif step == INVALIDATE and generation then
      stage, granted, holders = stage == LOADED and INVALIDATED or stage, 0, 0
    else
      return DONE, after
    end

    if holders == 0 and stage == NEVER_LOADED then
      -- With neither a lease nor any spending, there is nothing to remember.
      put(key, false, NEVER)
    else
      lease = holders > 0 and lease or 0
      put(key, pack(QUOTA_LAYOUT, header, generation, ends, stage, granted, spent, lease, holders),
        ends)
    end
    return outcome, after
  end
end
