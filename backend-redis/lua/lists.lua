-- A batch of any lists. They run in order, and each is all or nothing by itself.
--
-- KEYS     every key of every list, each once
-- ARGV[1]  the lists, as wire/lists.rs packs them
-- Reply    `now`, then for each list a status and a string: its outcomes, or the key of its fault

local RAN, PUT_OFF, REPLAYED = 0, 254, 255

-- The client cannot know how much a read returns. Lists after this many bytes of reply do not run.
local reply_room = 2 ^ 20

local function run_list(at, count, dry_run, id)
  local ttl, fingerprint
  if id > 0 then
    ttl, fingerprint, at = scan('<dc16', input, at)
    local remembered = recall(id, fingerprint)
    if remembered then
      return REPLAYED, remembered
    end
  end

  local outcomes, cancelled = count > 1 and {}, dry_run == 1
  for index = 1, count do
    local code, outcome, refused
    code, subject, at = scan('<BH', input, at)
    outcome, at, refused = operations[code](subject, at)
    cancelled = cancelled or refused
    if count > 1 then
      outcomes[index] = outcome
    else
      outcomes = outcome
    end
  end
  outcomes = count > 1 and table.concat(outcomes) or outcomes

  if cancelled then
    undo()
  elseif id > 0 then
    remember(id, ttl, fingerprint, outcomes)
  end
  return RAN, outcomes
end

local replies, at = { pack('<d', now) }, 1
while at <= #input do
  local size, count, dry_run, id, body = scan('<I4HBH', input, at)
  journaled = 0
  local finished, status, text = true, PUT_OFF, ''
  if reply_room > 0 then
    finished, status, text = pcall(run_list, body, count, dry_run, id)
  end
  if not finished then
    if type(status) ~= 'number' then
      error(status, 0)
    end
    undo()
    text = KEYS[subject]
  end
  replies[#replies + 1] = pack('<BI4c0', status, #text, text)
  at, reply_room = at + size, reply_room - #text
end
commit()
return table.concat(replies)
