-- A batch of any lists. They run in order, and each is all or nothing by itself.
--
-- KEYS     every key of every list, each once
-- ARGV[1]  the lists, as wire/lists.rs packs them
-- Reply    `now`, each list's status + 256 * the length of its text, then the texts. A text is the
--          list's outcomes, or the key of its fault.

local RAN, PUT_OFF, REPLAYED = 0, 254, 255

-- The client cannot know how much a read returns. Lists after this many bytes of reply do not run.
local reply_room = 2 ^ 20

-- The key that a fault is about, and the status of a list that raised none.
local subject, status

local function run_list(at, count, dry_run, id, id_at)
  local ttl, fingerprint
  if id > 0 then
    subject, ttl, fingerprint = id, scan('<dc16', input, id_at)
    local remembered = recall(id, fingerprint)
    if remembered then
      status = REPLAYED
      return remembered
    end
  end

  local outcomes, cancelled = {}, dry_run == 1
  for index = 1, count do
    local code, refused
    code, subject, at = scan('<BH', input, at)
    outcomes[index], at, refused = operations[code](subject, at)
    cancelled = cancelled or refused
  end
  outcomes = count > 1 and table.concat(outcomes) or outcomes[1]

  if cancelled then
    undo()
  elseif id > 0 then
    remember(id, ttl, fingerprint, outcomes)
  end
  return outcomes
end

local OPERATION_HEAD_SIZE, ID_SIZE = 3, 24
local heads, texts, lists, at = {}, {}, 0, 1
while at <= #input do
  local size, count, dry_run, id, code, key, arguments = scan('<I4HBHBH', input, at)
  local finished, text
  at, subject, status, journaled = at + size, key, RAN, 0
  undoable = count > 1 or dry_run == 1
  if reply_room <= 0 then
    finished, text, status = true, '', PUT_OFF
  elseif undoable or id > 0 then
    finished, text =
      pcall(run_list, arguments - OPERATION_HEAD_SIZE, count, dry_run, id, at - ID_SIZE)
  else
    finished, text = pcall(operations[code], key, arguments)
  end
  if not finished then
    if type(text) ~= 'number' then
      error(text, 0)
    end
    undo()
    status, text = text, KEYS[subject]
  end
  lists, reply_room = lists + 1, reply_room - #text
  heads[lists], texts[lists] = status + 256 * #text, text
end
commit()
texts[0] = pack('<d' .. string.rep('d', lists), now, unpack(heads))
return table.concat(texts, '', 0)
