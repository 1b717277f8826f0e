-- Rolling limits: a log of the admitted charges. Settings: limit, period.

do
  local ROLLING = 17
  local KIND =
    { header = 0x17FC, layout = '<HI6I8I8', size = 24, entry_layout = '<I6I8', entry_size = 14 }

  operations[ROLLING] = function(key, nonce, times, cost, limit, period)
    local EXACT_ENTRIES = 256
    -- Only the client can tell the outcomes of several callers, from the log in one piece.
    if times > 1 then
      load(key)
    end
    if not load_log(key, KIND) or log.ends - period - now > period then
      start_log(nonce)
    end
    local answer = times > 1 and aside(found ~= NOTHING and found)
    local due, ends = now + period, log.ends
    if due <= ends then
      due = ends
    elseif count_entries(KIND) >= EXACT_ENTRIES then
      due = due + math.floor(period / EXACT_ENTRIES)
    end
    local used = log.total
    local taken = fitting(limit, used, cost, times)
    if not taken then
      return answer or denied(KIND, cost, limit), true
    elseif taken > 0 then
      if due == ends then
        -- It joins the last entry.
        local nth = #log.pieces
        taken = taken + select(2, remove_entry(KIND, nth, #log.pieces[nth] - KIND.entry_size + 1))
      end
      ends = put_log(key, KIND, due, taken)
    end
    return answer or admitted(nonce, cost, limit, used, ends, log.generation, due)
  end

  correctors[ROLLING] = function(key, generation, anchor, _, cost, actual)
    if load_log(key, KIND) and log.generation == generation then
      local nth, at = find_entry(KIND, 0, anchor)
      if nth then
        local _, amount = remove_entry(KIND, nth, at)
        return put_log(key, KIND, anchor, corrected(amount, cost, actual)) and anchor or now
      end
    end
  end
end
