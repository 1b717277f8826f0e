-- Correcting what a charge cost, on a meter of any kind.

do
  local REFUND = 10

  -- A marker's life is a TTL if positive and its ticket's if 0. An instant is sent as -1 - instant.
  operations[REFUND] = function(key, details, kind, life, a, b, c, d)
    local APPLIED, LAPSED, REPEATED = '\19', '\20', '\21'
    local CHARGED_LATE, EXPIRED, OUTSIDE_WINDOW = '\26', '\27', '\28'
    local IN_FLIGHT, MARKER = 19, '\252\22'
    local generation, anchor, serial, cost, actual, nonce, expires_at, marker, frees =
      scan('>dddddddxHxH', details)
    if marker > 0 and deadline_of(marker) then
      return REPEATED
    elseif now >= expires_at then
      return EXPIRED
    end

    local lapses_at = correctors[kind](key, generation, anchor, serial, cost, actual, a, b, c, d)
    local outcome = lapses_at and APPLIED or LAPSED
    if not lapses_at and actual > cost and life ~= 0 and kind ~= IN_FLIGHT then
      local force = late_chargers[kind] or operations[kind]
      local _, refused = force(key, nonce, 0, actual - cost, a, b, c, d)
      if refused then
        return OUTSIDE_WINDOW, true
      end
      outcome = CHARGED_LATE
    end

    local marker_end = life > 0 and now + life or life < 0 and -1 - life or lapses_at or now
    if marker > 0 and now < marker_end then
      put(marker, MARKER, marker_end)
    end
    -- The id is freed only if it remembers this ticket, and not a later charge that reused it.
    local id = actual == 0 and frees > 0 and load(frees)
    if type(id) == 'string' and id:find(pack('<i8i8i8', generation, anchor, serial), 1, true) then
      put(frees, false)
    end
    return outcome
  end
end
