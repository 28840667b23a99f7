import type { ClaimResult, RecordId, RecordState, RecordStore } from '../../../core/src/index.js';
import type { Database } from '../connection/database.js';
import { whyItForgets } from '../connection/durability.js';

const RECORD = 'prefix = $1 and owner = $2 and key = $3 and expires_at > now()';
const HELD_RECORD = `${RECORD} and claimant = $4 and breakwater.commit_durably()`;

const STATEMENTS = {
  claim:
    'select state, stored_answer as answer from breakwater.claim_record($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)',
  renew: `update breakwater.records set is_abandoned = false, lease_end = breakwater.from_now($5),
    expires_at = breakwater.from_now(greatest($5, $6)) where ${HELD_RECORD} and answer is null returning 1`,
  save: `update breakwater.records set answer = $5,
    expires_at = case when answer is null then breakwater.from_now($6) else expires_at end
    where ${HELD_RECORD} and (answer is null or answer = $5) returning 1`,
  free: `delete from breakwater.records where ${HELD_RECORD} and answer is null returning 1`,
  find: `select answer, case when answer is not null then 'done' when lease_end >= now() then 'running'
    else 'unknown' end as state from breakwater.records where ${RECORD}`,
  remove: `delete from breakwater.records where ${RECORD} and breakwater.commit_durably() returning 1`,
};

interface Row {
  readonly state: ClaimResult['state'];
  readonly answer: string | null;
}

const toState = ({ state, answer }: Row): ClaimResult =>
  (answer === null ? { state } : { state, answer }) as ClaimResult;

export function postgresRecords(database: Database, prefix: string): RecordStore {
  async function run(name: keyof typeof STATEMENTS, { user = '', key }: RecordId, ...values: unknown[]) {
    // `remove` names no holder, so a repeat could delete a claim that was made in between.
    const options = { isRepeatable: name !== 'remove' };
    return (await database.query<Row>(STATEMENTS[name], [prefix, user, key, ...values], options))[0];
  }

  return {
    whyItForgets: () => whyItForgets(database),
    async claim(claim) {
      const { holder, caller, content, leaseMs, keepMs, user, maxPerUser, mayTakeOver } = claim;
      const bound = user === undefined ? 0 : maxPerUser;
      return toState(
        (await run('claim', claim, holder, caller, content, leaseMs, keepMs, bound, mayTakeOver))!,
      );
    },
    renew: async (claim) => Boolean(await run('renew', claim, claim.holder, claim.leaseMs, claim.keepMs)),
    async end(claim, answer) {
      if (answer === undefined) return Boolean(await run('free', claim, claim.holder));
      return Boolean(await run('save', claim, claim.holder, answer, claim.keepMs));
    },
    async find(id) {
      const row = await run('find', id);
      return row && (toState(row) as RecordState);
    },
    remove: async (id) => Boolean(await run('remove', id)),
  };
}
