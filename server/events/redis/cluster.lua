-- All that a node does to the shared state, one verb a call. Redis runs each call alone, so that
-- presence and the stream always agree. The keys are described in docs/events.md.
local LAYOUT_VERSION = '1'
local STREAM_LENGTH = 100000
local CLAIM_SECONDS = 30
local REBUILD_SECONDS = 60
local DEPARTED_SECONDS = 86400

local call = redis.call
local taken = 0
local function take()
  taken = taken + 1
  return ARGV[taken]
end
local function take_number() return tonumber(take()) end
local function take_flag() return take() == '1' end
-- Lua and cjson would round it to 14 digits.
local function whole(number) return string.format('%.0f', number) end

local prefix, boot, verb = take() .. ':', take(), take()
local meta, stream = prefix .. 'meta', prefix .. 'events'
local presence, online, leases = prefix .. 'presence', prefix .. 'online', prefix .. 'leases'
local rebuilding, doubted = prefix .. 'rebuilding', prefix .. 'doubted'
local function node_key(of) return prefix .. 'node:' .. of end
local function held_key(of) return prefix .. 'held:' .. of end
local function claim_key(identity) return prefix .. 'claim:' .. identity end
local function inbox(of) return prefix .. 'inbox:' .. of end

local clock = call('TIME')
local micros = clock[1] * 1000000 + clock[2]
local now = math.floor(micros / 1000)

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

local function append(json)
  call('XADD', stream, 'MAXLEN', '~', STREAM_LENGTH, '*', 'event', json)
end

local verbs = {}

function verbs.hello()
  local name, lease, confirmed, sent = take(), take_number(), take_number(), take_number()
  local version = call('HGET', meta, 'version')
  if version and version ~= LAYOUT_VERSION then
    return redis.error_reply('ERR the keys under this prefix have layout version ' .. version ..
                             ', and this release knows ' .. LAYOUT_VERSION)
  end
  call('HSET', meta, 'version', LAYOUT_VERSION)
  local known = call('HMGET', node_key(boot), 'batch', 'seq', 'fence')
  local batch, seq = tonumber(known[1]) or 0, tonumber(known[2]) or 0
  -- The fence stops a batch that is still on its way over an earlier connection.
  local fence = math.max(tonumber(known[3]) or 0, sent)
  call('HSET', node_key(boot), 'name', name, 'batch', batch, 'seq', seq, 'fence', fence)
  call('PERSIST', node_key(boot))
  call('ZADD', leases, now + lease, boot)
  if batch < confirmed then call('SET', rebuilding, 1, 'EX', REBUILD_SECONDS) end
  return {micros, batch, seq}
end

local function lapsed() return redis.error_reply('ERR the lease of this node is gone') end

function verbs.renew()
  local lease, stale_below = take_number(), take()
  if not is_alive(boot) then return lapsed() end
  call('ZADD', leases, now + lease, boot)
  call('PUBLISH', inbox(boot), '')
  local stale = call('ZCOUNT', held_key(boot), '-inf', '(' .. stale_below)
  return {micros, stale, first_dead() and 1 or 0}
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

-- Appends a node's events, and applies its changes of presence. Returns the `online` and `offline`
-- events that came of them, numbered on from `seq`.
function verbs.sync()
  local batch, confirmed, seq = take_number(), take_number(), take_number()
  local origin, time, restoring, gap = take(), take(), take_flag(), take()
  local known = call('HMGET', node_key(boot), 'name', 'batch', 'seq', 'fence')
  if not known[1] or not is_alive(boot) or tonumber(known[2]) < confirmed or
      batch <= tonumber(known[4]) then
    return lapsed()
  end
  local name, stored_seq = known[1], tonumber(known[3])
  local order = math.max(micros, tonumber(call('HGET', meta, 'order')) or 0)
  local in_rebuild = call('EXISTS', rebuilding) == 1
  local announced = {}

  local function announce(type, at, details)
    seq, order = seq + 1, order + 1
    stored_seq = seq
    local json = '{"seq":' .. whole(seq) .. ',"time":"' .. at .. '",' .. origin .. ',"type":"' ..
                 type .. '",' .. details .. ',"order":' .. whole(order) .. '}'
    append(json)
    announced[#announced + 1] = {type, json}
  end

  local function release(of, identity, record, at, details)
    call('ZREM', held_key(of), identity)
    if not record then return end
    record.nodes[of] = nil
    if next(record.nodes) then return call('HSET', presence, identity, cjson.encode(record)) end
    call('HDEL', presence, identity)
    call('ZREM', online, identity)
    announce('offline', at, details)
    -- A node that has yet to rebuild may hold it too, and must then say so.
    if in_rebuild then
      call('SADD', doubted, identity)
      call('EXPIRE', doubted, REBUILD_SECONDS)
    end
  end

  local function apply_change()
    local identity, change, at, details = take(), take(), take(), take()
    local sessions, presented, replaces = take(), take(), take_flag()
    local record = read_record(identity)
    local listed = record
    -- Redis has forgotten it, but consumers have not: it is put back without a word.
    if not record and restoring and change ~= 'arrived' and
        call('SISMEMBER', doubted, identity) == 0 then
      record = {since = at, nodes = {}}
    end
    if change == 'left' then return release(boot, identity, record, at, details) end
    if not record then
      record = {since = change == 'arrived' and at or time, nodes = {}}
      announce('online', record.since, details)
    end
    if not listed then call('ZADD', online, 0, identity) end

    local holder = {node = name}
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

  -- Releases what a node last wrote before batch `below`. Returns what is left of the budget.
  local function release_stale(of, below, budget, reason)
    local stale = call('ZRANGEBYSCORE', held_key(of), '-inf', '(' .. below, 'LIMIT', 0, budget)
    for _, identity in ipairs(stale) do
      release(of, identity, read_record(identity), time,
              '"identity":' .. cjson.encode(identity) .. reason)
    end
    return budget - #stale
  end

  if gap ~= '' then append(gap) end
  for _ = 1, take_number() do
    local event_seq, json = take_number(), take()
    if event_seq > stored_seq then
      append(json)
      stored_seq = event_seq
    end
  end
  for _ = 1, take_number() do apply_change() end

  local budget, stale_below, may_sweep = take_number(), take(), take_flag()
  local left = budget > 0 and release_stale(boot, stale_below, budget, '') or 0
  while may_sweep and left > 0 do
    local dead = first_dead()
    if not dead then break end
    local reason = call('HEXISTS', node_key(dead), 'left') == 1 and 'shutdown' or 'node_lost'
    left = release_stale(dead, '+inf', left, ',"reason":"' .. reason .. '"')
    if left > 0 then remove_node(dead) end
  end

  call('HSET', node_key(boot), 'batch', batch, 'seq', stored_seq)
  if #announced > 0 then call('HSET', meta, 'order', order) end
  return {micros, announced, budget > 0 and left == 0 and 1 or 0}
end

-- What the node still holds lasts `linger` more. Returns 0 if nobody would be there to end it.
function verbs.leave()
  local linger = take_number()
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

return verbs[verb]()
