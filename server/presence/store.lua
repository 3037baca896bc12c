-- All that a node does to the cluster's presence, one verb a call.
local CLAIM_SECONDS = 30
local REBUILD_SECONDS = 60

local online, rebuilding, doubted = prefix .. 'online', prefix .. 'rebuilding', prefix .. 'doubted'
local function held_key(of) return prefix .. 'held:' .. of end
local function claim_key(identity) return prefix .. 'claim:' .. identity end
local function inbox(of) return prefix .. 'inbox:' .. of end

local function is_alive(of)
  local expiry = call('ZSCORE', leases, of)
  return expiry and tonumber(expiry) >= now
end

local function first_dead()
  return call('ZRANGEBYSCORE', leases, '-inf', '(' .. whole(now), 'LIMIT', 0, 1)[1]
end

-- Its record stays a while: if it comes back, that tells it that Redis has lost nothing.
local function remove_node(of)
  call('ZREM', leases, of)
  call('EXPIRE', node_key(of), DEPARTED_SECONDS)
end

local function read_record(identity)
  local text = call('HGET', presence, identity)
  return text and cjson.decode(text)
end

-- It changes when Redis restarts or fails over, which is when its data can go back in time.
local function instance() return string.match(call('INFO', 'server'), 'run_id:(%w+)') or '' end

local verbs = {}

-- Returns the node's last batch and what came of it, in case that reply was lost, and whether Redis
-- may have lost data.
function verbs.hello()
  local name, confirmed, sent, restoring = take(), take_number(), take_number(), take_flag()
  local node = node_key(boot)
  local batch, outcome = number_in(node, 'batch'), call('HGET', node, 'outcome')
  local seen = call('HGET', node, 'instance')
  local doubtful = batch < confirmed or (seen and seen ~= instance())
  -- The fence stops a batch that is still on its way over an earlier connection.
  local fence = math.max(number_in(node, 'fence'), sent)
  call('HSET', meta, 'version', LAYOUT_VERSION)
  call('HSET', node, 'name', name, 'batch', batch, 'fence', fence, 'instance', instance())
  call('PERSIST', node)
  call('ZADD', leases, now + lease, boot)
  if batch < confirmed then call('SET', rebuilding, 1, 'EX', REBUILD_SECONDS) end
  if batch < confirmed or restoring then call('HSET', node, 'rebuild', 'awaited') end
  return {micros, batch, number_in(node, 'order'), outcome and cjson.decode(outcome) or {},
          doubtful and 1 or 0}
end

local function lapsed() return redis.error_reply('ERR the lease of this node is gone') end

function verbs.renew()
  local confirmed, stale_below = take_number(), take()
  local logged_order, logged_seq = take_number(), take_number()
  local node = node_key(boot)
  local batch = number_in(node, 'batch')
  if not is_alive(boot) or batch < confirmed then return lapsed() end
  call('ZADD', leases, now + lease, boot)
  call('PUBLISH', inbox(boot), '')
  if batch == confirmed then call('HDEL', node, 'outcome') end
  -- The sink never sees an announcement that a full log dropped, and nobody may wait for that one.
  if number_in(node, 'seq') >= logged_seq and number_in(node, 'passed') < logged_order then
    call('HSET', node, 'passed', whole(logged_order))
  end
  local stale = call('ZCOUNT', held_key(boot), '-inf', '(' .. stale_below)
  if stale_below ~= '0' and stale == 0 and call('HEXISTS', node, 'rebuild') == 1 then
    call('HSET', node, 'rebuild', 'done')
  end
  return {micros, stale, (first_dead() or call('EXISTS', unsaid) == 1) and 1 or 0}
end

-- Tells the nodes whose sessions came before a newer one under `duplicates: replace`.
local function replace_older(record)
  local newest = 0
  for _, holder in pairs(record.nodes) do
    if holder.replaces then newest = math.max(newest, tonumber(holder.presented)) end
  end
  for of, holder in pairs(record.nodes) do
    if holder.sessions and tonumber(holder.presented) < newest then
      for _, id in ipairs(holder.sessions) do
        call('PUBLISH', inbox(of), struct.pack('>I4c0I4c0', 7, 'replace', #id, id))
      end
    end
  end
end

-- Applies a node's changes of presence. Returns the events that came of them, for the node's log,
-- each as its type and its body.
function verbs.sync()
  local batch, confirmed, logged_order = take_number(), take_number(), take_number()
  local origin, time, restoring = take(), take(), take_flag()
  local greeted_at, lost_at = take_number(), take_number()
  local node = node_key(boot)
  local name = call('HGET', node, 'name')
  if not name or not is_alive(boot) or number_in(node, 'batch') < confirmed or
      batch <= number_in(node, 'fence') then
    return lapsed()
  end
  local first_order = math.max(micros, number_in(meta, 'order'), logged_order)
  local order = first_order
  local max_tickets = tonumber(call('HGET', meta, 'max_tickets')) or math.huge
  local tickets_left = max_tickets - call('ZCARD', unstreamed)
  local in_rebuild = call('EXISTS', rebuilding) == 1
  -- Redis may have come back with holders that have since left. Until their nodes retract them,
  -- they hide arrivals and departures, so those are noted in the record.
  local may_be_hidden = micros - greeted_at < REBUILD_SECONDS * 1000000
  local any_unsaid = call('EXISTS', unsaid) == 1
  local announced = {}

  local function announce(type, identity, at, details)
    order = order + 1
    announced[#announced + 1] = {type, '"time":"' .. at .. '",' .. origin .. ',"type":"' .. type ..
                                 '",' .. details .. ',"order":' .. whole(order)}
    drop_overtaken(identity, type == 'offline')
    if any_unsaid then call('ZREM', unsaid, identity) end
    -- Without a ticket, it becomes a gap in the stream.
    if tickets_left <= 0 then return end
    tickets_left = tickets_left - 1
    local ticket = ticket_of(identity, order, type, boot)
    call('ZADD', unstreamed, 0, ticket)
    call('ZADD', owed_key(boot), whole(order), ticket)
  end

  local function only_identity(identity) return '"identity":' .. cjson.encode(identity) end

  -- Returns whether that was the last holder.
  local function remove_holder(of, identity, record)
    record.nodes[of] = nil
    if next(record.nodes) then
      call('HSET', presence, identity, cjson.encode(record))
      return false
    end
    call('HDEL', presence, identity)
    call('ZREM', online, identity)
    return true
  end

  local function release(of, identity, record, at, details)
    call('ZREM', held_key(of), identity)
    if not record or not remove_holder(of, identity, record) then return end
    announce('offline', identity, at, details)
    -- A node that has yet to rebuild may hold it too, and must then say so.
    if in_rebuild then
      call('SADD', doubted, identity)
      call('EXPIRE', doubted, REBUILD_SECONDS)
    end
  end

  -- Removes a holding that ended in what Redis lost. Consumers have heard of that, so it announces
  -- only what the holding has hidden since.
  local function retract(identity, record)
    call('ZREM', held_key(boot), identity)
    if not record then return end
    local parted = record.parted
    local told_online = parted and tonumber(parted.noted) > lost_at
    for of, holder in pairs(record.nodes) do
      if of ~= boot and (tonumber(holder.joined) or 0) <= lost_at then told_online = true end
    end
    if not told_online then record.since = time end
    if remove_holder(boot, identity, record) then
      if told_online then release(boot, identity, record, parted.at, parted.details) end
    elseif not told_online then
      announce('online', identity, time, only_identity(identity))
    end
  end

  local function apply_change()
    local identity, change, at, details = take(), take(), take(), take()
    local sessions, presented, replaces = take(), take(), take_flag()
    local record = read_record(identity)
    if change == 'arrived' and lost_at > 0 and record and record.nodes[boot] then
      retract(identity, record)
      record = read_record(identity)
    end
    local listed, before = record, record and record.nodes[boot]
    -- Redis has forgotten it, but consumers have not: it is put back without a word.
    local forgotten = restoring and change ~= 'arrived' and not before
    if not record and forgotten and call('SISMEMBER', doubted, identity) == 0 then
      record = {since = at, nodes = {}}
    end
    if change == 'left' then
      local from_before = forgotten or (before and (tonumber(before.joined) or 0) < greeted_at)
      if record and may_be_hidden and from_before then
        record.parted = {noted = whole(micros), at = at, details = details}
      end
      return release(boot, identity, record, at, details)
    end
    if not record then
      record = {since = change == 'arrived' and at or time, nodes = {}}
      announce('online', identity, record.since, details)
    end
    if not listed then call('ZADD', online, 0, identity) end

    local holder = {node = name, joined = before and before.joined or nil}
    if listed and may_be_hidden and change == 'arrived' then holder.joined = whole(micros) end
    if sessions ~= '' then
      holder.sessions, holder.presented, holder.replaces = {}, presented, replaces
      for id in string.gmatch(sessions, '%S+') do table.insert(holder.sessions, id) end
      call('DEL', claim_key(identity))
    end
    record.nodes[boot] = holder
    call('HSET', presence, identity, cjson.encode(record))
    call('ZADD', held_key(boot), batch, identity)
    replace_older(record)
  end

  -- Ends what a node last wrote before batch `below`. Returns what is left of the budget.
  local function end_stale(of, below, budget, reason, doubtful)
    local stale = call('ZRANGEBYSCORE', held_key(of), '-inf', '(' .. below, 'LIMIT', 0, budget)
    for _, identity in ipairs(stale) do
      if of == boot and lost_at > 0 then
        retract(identity, read_record(identity))
      else
        release(of, identity, read_record(identity), time, only_identity(identity) .. reason)
        -- The holding may have been over, and have hidden an arrival.
        if doubtful and call('HEXISTS', presence, identity) == 1 then
          call('ZADD', unsaid, 0, identity)
          any_unsaid = true
        end
      end
    end
    return budget - #stale
  end

  for _ = 1, take_number() do apply_change() end

  local budget, stale_below, may_sweep = take_number(), take(), take_flag()
  local left = budget > 0 and end_stale(boot, stale_below, budget, '') or 0
  local gap_due = true
  while may_sweep and left > 0 do
    local dead = first_dead()
    if not dead then break end
    -- A node that never saw this instance may have published more than Redis remembers.
    local seen = call('HGET', node_key(dead), 'instance')
    local doubtful = seen and seen ~= instance()
    if doubtful and gap_due and seen ~= 'marked' then
      announced[#announced + 1] = {'gap', ''}
      gap_due = false
    end
    if doubtful then call('HSET', node_key(dead), 'instance', 'marked') end
    local reason = call('HEXISTS', node_key(dead), 'left') == 1 and 'shutdown' or 'node_lost'
    left = end_stale(dead, '+inf', left, ',"reason":"' .. reason .. '"', doubtful)
    if left > 0 then remove_node(dead) end
  end
  local repeats = may_sweep and left > 0 and call('ZRANGEBYLEX', unsaid, '-', '+', 'LIMIT', 0, left)
  for _, identity in ipairs(repeats or {}) do
    if call('HEXISTS', presence, identity) == 1 then
      announce('online', identity, time, only_identity(identity))
    else
      announce('offline', identity, time, only_identity(identity) .. ',"reason":"node_lost"')
    end
    left = left - 1
  end

  call('HSET', node, 'batch', batch, 'outcome', cjson.encode(announced))
  if order > first_order then
    call('HSET', meta, 'order', whole(order))
    call('HSET', node, 'order', whole(order))
    call('ZADD', debtors, 'NX', now + lease, boot)
  end
  return {micros, budget > 0 and left == 0 and 1 or 0, number_in(node, 'order'), announced}
end

-- What the node still holds lasts `linger` more. Returns 0 if nobody would be there to end it.
function verbs.leave()
  local linger = take_number()
  call('HDEL', node_key(boot), 'outcome')
  if call('EXISTS', held_key(boot)) == 0 then
    remove_node(boot)
    return 1
  end
  if linger > 0 and call('ZCOUNT', leases, now, '+inf') < 2 then return 0 end
  call('HSET', node_key(boot), 'left', 1)
  call('ZADD', leases, now + linger, boot)
  return 1
end

-- Returns 1 if granted, 0 if another node has a session, and -1 if another node claims it.
function verbs.claim()
  local identity = take()
  local record = read_record(identity)
  for of, holder in pairs(record and record.nodes or {}) do
    if of ~= boot and holder.sessions and is_alive(of) then return 0 end
  end
  local claimant = call('GET', claim_key(identity))
  if claimant and claimant ~= boot and is_alive(claimant) then return -1 end
  call('SET', claim_key(identity), boot, 'EX', CLAIM_SECONDS)
  return 1
end

function verbs.unclaim()
  local key = claim_key(take())
  return call('GET', key) == boot and call('DEL', key) or 0
end

local function page(identities)
  local records = {}
  for _, identity in ipairs(identities) do
    local record, sessions = read_record(identity), {}
    if record then
      for _, holder in pairs(record.nodes) do
        for _, id in ipairs(holder.sessions or {}) do table.insert(sessions, {id, holder.node}) end
      end
      table.insert(records, {identity, record.since, sessions})
    end
  end
  local last = call('XREVRANGE', stream, '+', '-', 'COUNT', 1)[1]
  return {last and last[1] or '0-0', records}
end

function verbs.find() return page({take()}) end

function verbs.list()
  local after, limit = take(), take()
  return page(call('ZRANGEBYLEX', online, '(' .. after, '+', 'LIMIT', 0, limit))
end

-- The other live nodes, each as its boot, its name, and which of the given identities have sessions
-- there, as places from 0.
function verbs.peers()
  local nodes, places = {}, {}
  for _, of in ipairs(call('ZRANGEBYSCORE', leases, whole(now), '+inf')) do
    local node = call('HMGET', node_key(of), 'name', 'left')
    if of ~= boot and not node[2] then
      places[of] = {}
      table.insert(nodes, {of, node[1] or of, places[of]})
    end
  end
  for place = 0, #nodes > 0 and #ARGV - taken - 1 or -1 do
    local record = read_record(take())
    for of, holder in pairs(record and record.nodes or {}) do
      if holder.sessions and places[of] then table.insert(places[of], place) end
    end
  end
  return nodes
end

return verbs[take()]()
