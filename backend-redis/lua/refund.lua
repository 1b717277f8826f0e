-- Correcting what an admitted charge cost.

do
  local REFUND = 11
  local APPLIED, LAPSED, REPEATED = '\19', '\20', '\21'
  local MARKER = '\252\22'

  -- `count` with a charge's cost replaced by its actual one, or false on overflow.
  local function corrected(count, cost, actual)
    count = math.max(count + (actual - cost), 0)
    return count <= MAX_COUNT and count
  end

  local function corrected_level(whole, fraction, elapsed, cost, actual, period, amount)
    if actual > cost then
      whole = whole + (actual - cost)
      return whole + (fraction > 0 and 1 or 0) <= MAX_COUNT and whole, fraction
    end
    -- What has drained is already free again; giving it back too would admit it twice.
    local back, back_fraction = drained(cost, 0, elapsed, period, amount)
    if back >= cost - actual then
      back, back_fraction = cost - actual, 0
    end
    return minus(period, whole, fraction, back, back_fraction)
  end

  -- If the meter at `key` still holds the ticket's charge: when the ticket lapses, the corrected
  -- value or false on overflow, its end, and whether the meter is to be deleted instead.
  local function correct(key, algorithm, period, amount, ticket_generation, anchor, cost, actual)
    local header, generation, ends, n1, n2, n3, n4, n5 = load_meter(key, algorithm)
    if generation ~= ticket_generation then
      return
    elseif algorithm == WINDOW then
      local used = corrected(n1, cost, actual)
      return anchor, used and pack(WINDOW_LAYOUT, header, generation, ends, used), ends, used == 0
    elseif algorithm == SLIDING then
      local current, previous = n1, n2
      if anchor == ends - 2 * period then
        current = corrected(current, cost, actual)
      elseif anchor == ends - 3 * period then
        previous = corrected(previous, cost, actual)
      else
        return
      end
      return anchor + 2 * period, current and previous
        and pack(SLIDING_LAYOUT, header, generation, ends, current, previous), ends
    elseif algorithm == GCRA then
      local at, whole, fraction = current_level(n1, n2, n3, period, amount)
      whole, fraction = corrected_level(whole, fraction, at - anchor, cost, actual, period, amount)
      -- The end never comes closer here, so that the tickets of other charges stay good.
      ends = whole and math.max(ends, at + time_to_drain(period, amount, whole, fraction))
      return anchor + time_to_drain(period, amount, cost, 0),
        whole and pack(GCRA_LAYOUT, header, generation, ends, at, whole, fraction), ends
    end
    local spent = corrected(n3, cost, actual)
    return anchor,
      spent and pack(QUOTA_LAYOUT, header, generation, ends, n1, n2, spent, n4, n5), ends
  end

  operations[REFUND] = function(key, at)
    local algorithm, _, period, amount, cost, actual, generation, anchor, serial, marker, frees,
      after = scan('<BddddddddHH', input, at)
    local lapses_at, value, ends, emptied =
      correct(key, algorithm, period, amount, generation, anchor, cost, actual)
    local lapsed = not lapses_at or now >= lapses_at
    if lapsed then
      -- There is nothing left to correct.
    elseif values[marker] then
      return REPEATED, after
    elseif not value then
      error(OVERFLOW, 0)
    elseif emptied then
      put(key, false, NEVER)
    else
      put(key, value, ends)
      put(marker, MARKER, lapses_at)
    end
    -- The id is freed only if it remembers this ticket, and not a later charge that reused it.
    local id = actual == 0 and frees > 0 and load(frees)
    local ticket = pack('<i8i8i8', generation, anchor, serial)
    if type(id) == 'string' and string.find(id, ticket, 1, true) then
      put(frees, false, NEVER)
    end
    return lapsed and LAPSED or APPLIED, after
  end
end
