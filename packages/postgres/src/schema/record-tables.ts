export const RECORD_TABLES = `
create table breakwater.records (
  prefix text collate "C",
  -- Empty where keys are shared.
  owner text collate "C",
  key text collate "C",
  caller text not null,
  content text not null,
  -- The holder of the latest claim. It may still answer after its lease has run out.
  claimant text not null,
  lease_end timestamptz not null,
  -- A repeat has been told that the outcome is unknown.
  is_abandoned boolean not null default false,
  answer text,
  expires_at timestamptz not null,
  primary key (prefix, owner, key)
) with (fillfactor = 90);
create index on breakwater.records (expires_at);

-- Spares each claim a count of its owner's records. A missing row is counted anew, so it need not outlive a crash.
create unlogged table breakwater.record_counts (
  prefix text collate "C",
  owner text collate "C",
  at_most bigint,
  counted_at timestamptz,
  expires_at timestamptz not null,
  primary key (prefix, owner)
);
create index on breakwater.record_counts (expires_at);

-- A bound of 0 is no bound.
create function breakwater.claim_record(
  _prefix text, _owner text, _key text, _holder text, _caller text, _content text,
  lease_ms float8, keep_ms float8, bound float8, may_take_over boolean, out state text, out stored_answer text
) language plpgsql set lock_timeout = '10s' set enable_seqscan = off as $$
declare
  existing breakwater.records;
  held bigint;
  last_count timestamptz;
begin
  perform breakwater.commit_durably();
  if bound > 0 then
    -- The lock on this row lets one owner claim one key at a time, which keeps the bound exact.
    insert into breakwater.record_counts as counts values (_prefix, _owner, null, null, now() + interval '10 minutes')
      on conflict (prefix, owner) do update set at_most = counts.at_most
      returning at_most, counted_at into held, last_count;
  end if;

  loop
    select * into existing from breakwater.records
      where prefix = _prefix and owner = _owner and key = _key for no key update;
    exit when existing.expires_at > clock_timestamp();
    if found then delete from breakwater.records where prefix = _prefix and owner = _owner and key = _key; end if;

    if bound > 0 then
      -- A large count is slow, so an owner who is at the bound and keeps trying gets one a second.
      if held is null or held >= bound and (held < 1000 or last_count < clock_timestamp() - interval '1 second') then
        select count(*) into held from breakwater.records
          where prefix = _prefix and owner = _owner and expires_at > clock_timestamp();
        last_count := clock_timestamp();
      end if;
      update breakwater.record_counts set at_most = held + (held < bound)::int, counted_at = last_count
        where prefix = _prefix and owner = _owner;
      if held >= bound then state := 'full'; return; end if;
    end if;
    insert into breakwater.records (prefix, owner, key, caller, content, claimant, lease_end, expires_at)
      values (_prefix, _owner, _key, _caller, _content, _holder,
        breakwater.from_now(lease_ms), breakwater.from_now(greatest(lease_ms, keep_ms)))
      on conflict do nothing;
    if found then state := 'claimed'; return; end if;
  end loop;

  state := case
    when existing.caller <> _caller then 'other-caller'
    when existing.content <> _content then 'reused'
    when existing.answer is not null then 'done'
    -- A claim is sent again when its answer was lost.
    when existing.claimant = _holder and not existing.is_abandoned then 'claimed'
    when existing.lease_end >= clock_timestamp() then 'running'
    when may_take_over then 'claimed'
    when existing.is_abandoned then 'unknown'
    else 'abandoned' end;
  if state = 'done' then
    stored_answer := existing.answer;
  elsif state = 'abandoned' then
    update breakwater.records set is_abandoned = true where prefix = _prefix and owner = _owner and key = _key;
  elsif state = 'claimed' then
    update breakwater.records set claimant = _holder, is_abandoned = false, lease_end = breakwater.from_now(lease_ms),
      expires_at = breakwater.from_now(greatest(lease_ms, keep_ms))
    where prefix = _prefix and owner = _owner and key = _key;
  end if;
end $$;
`;
