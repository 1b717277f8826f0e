-- Lock-outs: a first-hit window that locks when it is used up. Settings: limit, period, the first
-- lock and the longest. Stored: the usage, the window's end, the lock's end or 0, the serial of
-- the charge that locked it, the number of earlier locks, and when those are forgotten.

do
  local LOCKOUT, HEADER, LAYOUT = 18, 0x18FC, '<HI6I8I8I8I8I8I8I8'
  local MAX_DOUBLINGS, max, min = 42, math.max, math.min

  -- The window that is being worked on.
  local generation, old_end, used, window_end, locked_until, locker, earlier_locks, forgotten_at

  local function load_window(key)
    local INSTANT_LIMIT = 2 ^ 48
    generation, old_end, used, window_end, locked_until, locker, earlier_locks, forgotten_at =
      load_meter(key, HEADER, LAYOUT, 64)
    if generation and max(window_end, locked_until, forgotten_at) >= INSTANT_LIMIT then
      error(UNREADABLE, 0)
    end
  end

  -- The charge `serial` has raised the usage, which may lock the window.
  local function raised(serial, limit, lock, max_lock)
    if used >= limit and locked_until == 0 then
      if forgotten_at <= now then
        earlier_locks, forgotten_at = 0, 0
      end
      local length = min(lock * 2 ^ min(earlier_locks, MAX_DOUBLINGS), max_lock)
      locked_until, locker = max(window_end, now + length), serial
    end
  end

  -- `memory` is how long a lock is remembered after it ends. Says whether anything is left.
  local function put_window(key, memory)
    local ends = locked_until > 0 and locked_until + memory or max(window_end, forgotten_at)
    put_meter(key, now < ends and pack(LAYOUT, HEADER, generation, ends, used, window_end,
      locked_until, locker, earlier_locks, forgotten_at), ends, old_end)
    return now < ends
  end

  operations[LOCKOUT] = function(key, nonce, times, cost, limit, period, lock, max_lock)
    local memory = max_lock > lock and max_lock or 0
    load_window(key)
    if not generation or window_end - period - now > max(period, lock) then
      window_end, locked_until, earlier_locks, forgotten_at = 0, 0, 0, 0
    end
    if now >= window_end and now >= locked_until then
      if locked_until > 0 then
        earlier_locks, forgotten_at = min(earlier_locks + 1, MAX_DOUBLINGS), old_end
      end
      generation, used, window_end, locked_until, locker = nonce, 0, now + period, 0, 0
      forgotten_at = min(forgotten_at, now + memory)
    end
    -- A lock leaves no room, even under a higher limit.
    local before = locked_until > 0 and max(used, limit) or used
    local taken = fitting(limit, before, cost, times)
    if taken and taken > 0 then
      used = before + taken
      raised(nonce, limit, lock, max_lock)
      put_window(key, memory)
    end
    local over_at = max(window_end, locked_until)
    return found, not taken, limit, before, over_at, generation, over_at
  end

  correctors[LOCKOUT] = function(key, its_generation, anchor, serial, cost, actual, limit, _, lock,
      max_lock)
    load_window(key)
    if generation ~= its_generation or now >= min(anchor, max(window_end, locked_until)) then
      return
    end
    used = corrected(used, cost, actual)
    if actual > cost then
      raised(serial, limit, lock, max_lock)
    elseif actual < cost and locker == serial and used < limit then
      locked_until, locker = 0, 0
    end
    if used == 0 and locked_until == 0 then
      window_end = 0
    end
    return put_window(key, max_lock > lock and max_lock or 0) and anchor or now
  end
end
