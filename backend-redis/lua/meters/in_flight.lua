-- Calls in flight: a log of holders. Settings: limit, lease.
-- The head's second number is the latest time at which it was written.

do
  local IN_FLIGHT, RENEW = 19, 12
  local KIND =
    { header = 0x19FC, layout = '<HI6I8I8I8', size = 32, entry_layout = '<I6I8I6', entry_size = 20 }

  -- Loads the holders and marks them as written now, unless the clock has stepped far back since.
  local function load_current(key, lease)
    if load_log(key, KIND) and log.second - now <= lease then
      log.second = log.second > now and log.second or now
      return true
    end
  end

  -- Takes out the ticket's holder, if it is there. Returns the end of its lease, and its weight.
  local function remove_holder(generation, serial)
    local SERIAL_OFFSET = 14
    local nth, at = find_entry(KIND, SERIAL_OFFSET, serial)
    if nth and log.generation == generation then
      return remove_entry(KIND, nth, at)
    end
    return nil
  end

  operations[IN_FLIGHT] = function(key, nonce, times, cost, limit, lease)
    local MAX_HOLDERS = 10000
    if not load_current(key, lease) then
      start_log(nonce)
    end
    local used, ends = log.total, log.ends
    local taken = fitting(limit, used, cost, times)
    if not taken then
      return denied(KIND, cost, limit), true
    elseif taken > 0 then
      if count_entries(KIND) >= MAX_HOLDERS then
        error(TOO_MANY_HOLDERS, 0)
      end
      ends = put_log(key, KIND, now + lease, taken, nonce)
    end
    return admitted(nonce, cost, limit, used, ends, log.generation, now + lease)
  end

  correctors[IN_FLIGHT] = function(key, generation, _, serial, _, actual)
    local lease_end = load_log(key, KIND) and remove_holder(generation, serial)
    return lease_end and (put_log(key, KIND, lease_end, actual, serial) and lease_end or now)
  end

  operations[RENEW] = function(key, serial, generation, lease)
    local UNTIL, LOST = 30, '\31'
    local weight = load_current(key, lease) and select(2, remove_holder(generation, serial))
    if not weight then
      return LOST
    end
    put_log(key, KIND, now + lease, weight, serial)
    return pack('<Bi8', UNTIL, now + lease)
  end
end
