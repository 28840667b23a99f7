import type { StepName } from '../record/hazard.js';

/** What one statement or command does, as far as can be told before it runs. */
export interface Statement extends StepName {
  readonly kind:
    | 'read'
    | 'write'
    /** No rollback undoes it, as with a lock that the session holds. */
    | 'lasting-write'
    /** A part of it may stand even if it fails, as with a procedure. */
    | 'may-commit'
    | 'begin'
    | 'commit'
    /** It commits, and the transaction stays open until a COMMIT or ROLLBACK that changes nothing. */
    | 'early-commit'
    | 'rollback'
    | 'rollback-to-savepoint'
    | 'set-autocommit';
}

export const READ: Statement = { kind: 'read', seen: 'a query' };
export const BEGIN: Statement = { kind: 'begin', seen: 'a BEGIN' };
export const COMMIT: Statement = { kind: 'commit', seen: 'a COMMIT' };
export const ROLLBACK: Statement = { kind: 'rollback', seen: 'a ROLLBACK' };
export const FUNCTION_CALL: Statement = {
  kind: 'write',
  seen: 'a query that calls a function which may write',
};

export const isWriting = ({ kind }: Statement): boolean =>
  kind === 'write' || kind === 'lasting-write' || kind === 'may-commit';
