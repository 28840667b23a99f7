const DAY_MS = 86_400_000;
const MAX_NOTICES = 1_001;
const MAX_MESSAGES = 500;
export const KEEP_MEMBERS_MS = 300_000;

/** Forced circuits and incidents must outlive a crash, so they are logged. Reports and messages are soon sent again or stale. */
export const FLEET_TABLES = `
create table breakwater.circuits (
  prefix text collate "C",
  breaker text collate "C",
  -- A key can be too long for an index.
  key_digest text collate "C",
  key text not null,
  change text not null,
  notice_id text not null,
  open_until float8 not null,
  expires_at timestamptz not null,
  primary key (prefix, breaker, key_digest)
);

create function breakwater.announce(_prefix text, notices json) returns void language plpgsql as $$
declare notice record;
begin
  -- The caller waits only 100 ms, which a busy disk can take.
  perform set_config('synchronous_commit', 'off', true);
  perform pg_advisory_xact_lock(hashtext('breakwater.circuits'), hashtext(_prefix));
  for notice in select * from json_to_recordset(notices)
    as (breaker text, digest text, key text, change text, id text, "remainingMs" float8)
  loop
    continue when notice.change = 'open' and exists (select from breakwater.circuits
      where prefix = _prefix and breaker = notice.breaker and key in ('', notice.key)
        and change = 'forced' and expires_at > now());
    delete from breakwater.circuits where prefix = _prefix and breaker = notice.breaker
      and (key_digest = notice.digest or notice.key = '' and notice.change <> 'open');
    continue when notice.key <> '' and not found and (select count(*) from breakwater.circuits
      where prefix = _prefix and breaker = notice.breaker and expires_at > now()) >= ${MAX_NOTICES};
    insert into breakwater.circuits values (_prefix, notice.breaker, notice.digest, notice.key, notice.change, notice.id,
      breakwater.clock_ms() + notice."remainingMs",
      breakwater.from_now(case when notice.key = '' or notice.change = 'forced' then ${DAY_MS}
        else notice."remainingMs" + 60000 end));
  end loop;
end $$;

-- Reading keeps a notice alive, so a forced circuit stays forced while any process is running.
create function breakwater.read_circuits(_prefix text, breakers text[]) returns setof breakwater.circuits
language plpgsql as $$
begin
  update breakwater.circuits set expires_at = breakwater.from_now(${DAY_MS}) where ctid = any (array(
    select ctid from breakwater.circuits where prefix = _prefix and breaker = any (breakers)
      and (key = '' or change = 'forced') and expires_at between now() and breakwater.from_now(${DAY_MS / 2})
    for update skip locked));
  return query select * from breakwater.circuits
    where prefix = _prefix and breaker = any (breakers) and expires_at > now();
end $$;

create table breakwater.incidents (
  prefix text collate "C",
  id text collate "C",
  record text not null,
  is_minor boolean not null,
  expires_at timestamptz not null,
  primary key (prefix, id)
);

create unlogged table breakwater.members (
  prefix text collate "C",
  id text collate "C",
  report text not null,
  reported_at float8 not null,
  expires_at timestamptz not null,
  primary key (prefix, id)
);

create unlogged table breakwater.messages (
  prefix text collate "C",
  -- The time in microseconds, so that a reader's cursor still holds after a crash has emptied the table.
  id bigint,
  message text not null,
  expires_at timestamptz not null,
  primary key (prefix, id)
);

create function breakwater.send_message(_prefix text, _message text, not_after float8) returns boolean
language plpgsql as $$
begin
  -- Messages must commit in the order of their ids, or a reader would pass over one.
  perform pg_advisory_xact_lock(hashtext('breakwater.messages'), hashtext(_prefix));
  if breakwater.clock_ms() > not_after then return false; end if;
  insert into breakwater.messages
    select _prefix, greatest((breakwater.clock_ms() * 1000)::bigint, max(id) + 1), _message,
      breakwater.from_now(${KEEP_MEMBERS_MS})
    from breakwater.messages where prefix = _prefix;
  delete from breakwater.messages where prefix = _prefix and id <= (
    select id from breakwater.messages where prefix = _prefix order by id desc offset ${MAX_MESSAGES} limit 1);
  return true;
end $$;
`;
