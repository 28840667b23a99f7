/** Unlogged, so that no request waits for the disk. A crash or a failover starts every count anew. */
export const LIMIT_TABLES = `
create unlogged table breakwater.limits (
  key text collate "C" primary key,
  -- The cost of the calls in a window, or the tokens that a bucket lacks.
  used float8 not null default 0,
  -- When a bucket was counted, or a window's last call started.
  counted_at float8 not null default 0,
  -- No call in the window is older. It lets a search skip the deleted ones.
  oldest_at float8 not null default 0,
  expires_at timestamptz not null default now()
) with (fillfactor = 70);
create index on breakwater.limits (expires_at);

create unlogged table breakwater.limit_calls (
  key text collate "C" references breakwater.limits on delete cascade,
  started_at float8,
  cost float8 not null,
  primary key (key, started_at)
);

create function breakwater.lock_limit(_key text) returns breakwater.limits language plpgsql as $$
declare state breakwater.limits;
begin
  loop
    select * into state from breakwater.limits where key = _key for no key update;
    if found then return state; end if;
    insert into breakwater.limits (key) values (_key) on conflict do nothing;
  end loop;
end $$;

-- The expiry moves in steps of ten seconds, so that most updates leave its index alone.
create function breakwater.save_limit(state breakwater.limits, keep_ms float8) returns void language plpgsql as $$
begin
  update breakwater.limits set used = state.used, counted_at = state.counted_at, oldest_at = state.oldest_at,
    expires_at = case when expires_at >= breakwater.from_now(keep_ms) then expires_at
      else breakwater.from_now(keep_ms + 10000) end
  where key = state.key;
end $$;

-- Each of the next two decides one key's requests in order. A request with "returned" gives a place back.
-- A plan that was cached while a table was small must not scan it once a flood has filled it.
create function breakwater.take_from_bucket(_key text, requests json) returns json
language plpgsql set enable_seqscan = off as $$
declare
  state breakwater.limits := breakwater.lock_limit(_key);
  clock float8 := breakwater.clock_ms();
  request record; ms_per_token float8; tokens float8; wait float8; remaining float8;
  decisions json[] := '{}';
begin
  for request in select * from json_to_recordset(requests)
    as (calls float8, per float8, burst float8, cost float8, ahead float8, returned float8)
  loop
    ms_per_token := request.per / request.calls;
    state.used := greatest(0, state.used - greatest(0, clock - state.counted_at) / ms_per_token);
    state.counted_at := clock;
    tokens := request.burst - state.used;
    wait := ceil((request.cost + request.ahead - 1e-9 - tokens) * ms_per_token);
    if request.returned is not null then
      state.used := greatest(0, state.used - request.cost);
      decisions := decisions || '{}'::json;
    elsif wait > 0 then
      decisions := decisions || json_build_object('waitMs', wait);
    else
      state.used := state.used + request.cost;
      tokens := tokens - request.cost;
      remaining := greatest(0, floor(tokens + 1e-9));
      decisions := decisions || json_build_object('place', 0, 'remaining', remaining,
        'resetMs', floor((remaining + 1 - tokens) * ms_per_token));
    end if;
  end loop;
  perform breakwater.save_limit(state, state.used * ms_per_token);
  return array_to_json(decisions);
end $$;

create function breakwater.take_from_window(_key text, requests json) returns json
language plpgsql set enable_seqscan = off as $$
declare
  state breakwater.limits := breakwater.lock_limit(_key);
  clock float8 := breakwater.clock_ms();
  request record; earlier record; freed float8; wanted float8; full_windows float8; excess float8; wait float8;
  decisions json[] := '{}';
begin
  for request in select * from json_to_recordset(requests)
    as (calls float8, per float8, cost float8, ahead float8, returned float8)
  loop
    if request.returned is not null or state.used > 0 and state.oldest_at <= clock - request.per then
      -- A place is its call's start in microseconds.
      with gone as (
        delete from breakwater.limit_calls where key = _key
          and started_at between coalesce(request.returned / 1000, state.oldest_at)
            and coalesce(request.returned / 1000, clock - request.per)
        returning cost)
      select coalesce(sum(cost), 0) into freed from gone;
      state.used := state.used - freed;
      state.oldest_at := coalesce((select started_at from breakwater.limit_calls
        where key = _key and started_at >= state.oldest_at order by started_at limit 1), 0);
    end if;

    wanted := request.cost + request.ahead;
    if request.returned is not null then
      decisions := decisions || '{}'::json;
    elsif state.used + wanted > request.calls then
      full_windows := ceil(wanted / request.calls) - 1;
      excess := state.used + wanted - (full_windows + 1) * request.calls;
      wait := full_windows * request.per;
      for earlier in select started_at, cost from breakwater.limit_calls
        where key = _key and started_at >= state.oldest_at order by started_at limit greatest(0, excess)::bigint
      loop
        wait := full_windows * request.per + earlier.started_at + request.per - clock;
        excess := excess - earlier.cost;
        exit when excess <= 0;
      end loop;
      decisions := decisions || json_build_object('waitMs', greatest(1, ceil(wait)));
    else
      state.counted_at := greatest(round(clock * 1000), round(state.counted_at * 1000) + 1) / 1000;
      if state.used = 0 then state.oldest_at := state.counted_at; end if;
      state.used := state.used + request.cost;
      insert into breakwater.limit_calls values (_key, state.counted_at, request.cost);
      decisions := decisions || json_build_object('place', (state.counted_at * 1000)::bigint,
        'remaining', request.calls - state.used, 'resetMs', floor(state.oldest_at + request.per - clock));
    end if;
  end loop;
  perform breakwater.save_limit(state, state.counted_at + request.per - clock);
  return array_to_json(decisions);
end $$;
`;
