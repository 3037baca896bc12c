-- Appends a batch of one boot's events to the stream, as far as room and other nodes allow. The
-- verb is `append`; or `ask`, whether there is room for the first event; or `force`, after a yes.
local MEASURE_MILLISECONDS = 1000
local MAX_TICKETS = 1000000
local MEMORY_PER_TICKET = 1024 -- Of `maxmemory`, so that tickets take about a quarter at most.
local BLOCK_BYTES = 8192 -- What one small entry can add, if it starts a block.
local CLEARED_PER_CALL = 2048

local verb = take()
local time, max_size, may_write_off, may_wait = take(), take_number(), take_flag(), take_flag()
local of, name, seq_before = take(), take(), take_number()
-- `kinds` has a letter for each event, which is 'a' for an announcement.
local first_size, kinds = take_number(), take()

local node = node_key(of)
local seq, passed = number_in(node, 'seq'), number_in(node, 'passed')
local room, limit = number_in(meta, 'room'), max_size

-- With what the allocator rounds up, and the entry's own bytes.
local function cost(size) return math.ceil(size * 1.25) + 64 end

local function append(json)
  call('XADD', stream, '*', 'event', json)
  room = room - cost(#json)
end

local function append_gap(node_name, node_boot, from, to)
  append('{"time":"' .. time .. '","node":' .. cjson.encode(node_name) .. ',"boot":"' ..
         node_boot .. '","type":"gap","from":' .. whole(from) .. ',"to":' .. whole(to) .. '}')
end

local function stream_size() return call('MEMORY', 'USAGE', stream, 'SAMPLES', 0) or 0 end

-- Every consumer group has read the entries before this id.
local function first_unread()
  local time_part, count_part = 2 ^ 53, 0
  for _, group in ipairs(call('XINFO', 'GROUPS', stream)) do
    for i = 1, #group, 2 do
      if group[i] == 'last-delivered-id' then
        local t, c = string.match(group[i + 1], '(%d+)-(%d+)')
        t, c = tonumber(t), tonumber(c)
        if t < time_part or (t == time_part and c < count_part) then
          time_part, count_part = t, c
        end
      end
    end
  end
  return whole(time_part) .. '-' .. whole(count_part + 1)
end

-- Returns the new size. Redis trims whole blocks of entries, and none that exceeds the step.
local function trim(size, target)
  local unread, length = first_unread(), call('XLEN', stream)
  local step = math.ceil(length / 16)
  while size > target and length > 0 do
    local removed = call('XTRIM', stream, 'MINID', '~', unread, 'LIMIT', step)
    if removed > 0 then
      size, length = stream_size(), length - removed
    elseif step >= length then
      break
    else
      step = step * 2
    end
  end
  return size
end

-- Measuring walks the stream, so a trim frees plenty, and `room` is counted down until the next.
-- It comes before any other write, since Redis allows a trim at `maxmemory`.
local function make_room()
  local size, memory = stream_size(), call('INFO', 'memory')
  local maxmemory = tonumber(string.match(memory, '\nmaxmemory:(%d+)')) or 0
  local tickets = MAX_TICKETS
  if maxmemory > 0 then
    -- Presence must be able to grow, so the stream takes half of what all else leaves.
    local others = tonumber(string.match(memory, '\nused_memory:(%d+)')) - size
    limit = math.max(0, math.min(limit, math.floor((maxmemory - others) / 2)))
    tickets = math.min(tickets, math.floor(maxmemory / MEMORY_PER_TICKET))
  end
  local need = first_size <= limit and cost(first_size) or 0
  local spare = limit - BLOCK_BYTES - need
  if size > 0 and size > spare - limit / 16 then size = trim(size, spare - limit / 8) end
  room = limit - size - BLOCK_BYTES
  if call('XLEN', stream) == 0 then room = math.max(room, need) end
  call('HSET', meta, 'version', LAYOUT_VERSION, 'measured', whole(now), 'max_tickets', tickets)
end

local function save(node_boot, ...)
  call('HSET', node_key(node_boot), ...)
  if not call('ZSCORE', leases, node_boot) then
    call('EXPIRE', node_key(node_boot), DEPARTED_SECONDS)
  end
end

-- If no later announcement follows the ticket's, the store must say the identity's state again.
local function mark_unsaid(ticket)
  local identity = string.match(ticket, '^[^\255]*')
  local from, to = tickets_range(identity)
  if call('ZREVRANGEBYLEX', unstreamed, to, from, 'LIMIT', 0, 1)[1] == ticket then
    call('ZADD', unsaid, 0, identity)
  end
end

-- Removes the tickets that a node's sink has passed. Returns whether there may be more.
local function clear_passed(debtor, is_silent)
  local through = number_in(node_key(debtor), 'passed')
  local tickets =
      call('ZRANGEBYSCORE', owed_key(debtor), '-inf', whole(through), 'LIMIT', 0, CLEARED_PER_CALL)
  for _, ticket in ipairs(is_silent and tickets or {}) do mark_unsaid(ticket) end
  if #tickets > 0 then
    call('ZREM', unstreamed, unpack(tickets))
    call('ZREM', owed_key(debtor), unpack(tickets))
  end
  if #tickets == CLEARED_PER_CALL then return true end
  if through >= number_in(node_key(debtor), 'order') then call('ZREM', debtors, debtor) end
  return false
end

-- Gives up on the announcements of a node whose sink is silent, and returns whether it had any.
-- The gap names no event: their numbers are unknown, and a restart may yet deliver the others.
local function write_off(debtor)
  local key = node_key(debtor)
  local decided = number_in(key, 'order')
  if decided == 0 then decided = number_in(meta, 'order') end
  if number_in(key, 'passed') >= decided then return false end
  local last = number_in(key, 'seq')
  append_gap(call('HGET', key, 'name') or '', debtor, last + 1, last)
  save(debtor, 'passed', whole(decided))
  return true
end

-- Says whether an announcement is 'due', must 'wait' for another node's, or is 'overtaken'.
local function turn_of(event)
  if not event.order or event.order <= passed then return 'overtaken' end
  local identity = event.identity
  local ticket = ticket_of(identity, event.order, event.type, of)
  local from, to = tickets_range(identity)
  passed = event.order - 1
  drop_overtaken(identity, call('HEXISTS', presence, identity) == 1)
  local turn = 'overtaken'
  if call('ZREM', unstreamed, ticket) == 1 then
    turn = 'due'
    for _ = 1, CLEARED_PER_CALL do
      local earlier = call('ZRANGEBYLEX', unstreamed, from, '(' .. ticket, 'LIMIT', 0, 1)[1]
      if not earlier then break end
      local order, _, debtor = read_ticket(earlier)
      if debtor ~= of and order > number_in(node_key(debtor), 'passed') then
        call('ZADD', unstreamed, 0, ticket)
        return 'wait'
      end
      call('ZREM', unstreamed, earlier)
    end
  end
  passed = event.order
  return turn
end

-- A reader answers a gap with a snapshot, so the gap for lost data waits until the store has put
-- this node's presence back. Returns false until then.
local function mark_loss()
  local rebuild = call('HGET', node_key(boot), 'rebuild')
  if seq >= seq_before and not rebuild then return true end
  if rebuild ~= 'done' and may_wait then
    save(boot, 'rebuild', 'awaited')
    return false
  end
  append_gap(name, of, seq + 1, math.max(seq, seq_before))
  seq = math.max(seq, seq_before)
  call('HDEL', node_key(boot), 'rebuild')
  return true
end

local function append_events()
  local gap_from
  local function end_gap()
    if gap_from then append_gap(name, of, gap_from, seq) end
    gap_from = nil
  end
  local outcome = 'ok'
  for i = 1, #kinds do
    local event_seq, json = take_number(), take()
    if event_seq > seq then
      if room < cost(#json) and not (i == 1 and verb == 'force') then
        outcome = 'full'
        break
      end
      local turn = string.sub(kinds, i, i) == 'a' and turn_of(cjson.decode(json)) or 'due'
      if turn == 'wait' then
        outcome = 'wait'
        break
      elseif turn == 'due' then
        end_gap()
        append(json)
      else
        gap_from = gap_from or event_seq
      end
      seq = event_seq
    end
  end
  end_gap()
  return outcome
end

if verb == 'ask' or (verb == 'append' and room < cost(first_size)) or
    math.abs(now - number_in(meta, 'measured')) >= MEASURE_MILLISECONDS then
  make_room()
end
call('ZADD', debtors, 'XX', now + lease, boot, now + lease, of)

local wrote_off, more = 0, false
for _, debtor in ipairs(may_write_off and call('ZRANGEBYSCORE', debtors, '-inf', now) or {}) do
  if write_off(debtor) then wrote_off = 1 end
  more = clear_passed(debtor, true)
  if more then break end
end
local outcome = mark_loss() and append_events() or 'wait'
if verb == 'ask' and outcome == 'ok' and room < cost(first_size) then outcome = 'full' end
save(of, 'seq', whole(seq), 'passed', whole(passed))
call('HSET', meta, 'room', whole(room))
more = clear_passed(of) or more
return {outcome, seq, limit, wrote_off, more and 1 or 0}
