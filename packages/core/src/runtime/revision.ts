/** A change of settings that is checked whole before any part of it takes effect. */
export class Revision {
  /** By the state that they are for. */
  readonly proposals = new Map<object, { readonly settings: object; readonly place: string }>();
  readonly commits: (() => void)[] = [];
  readonly rollbacks: (() => void)[] = [];
}

/** Something that was built from named settings, and outlives a change of them. */
export interface Revisable {
  /** It adopts the settings that others gave its state, so it is prepared last. */
  readonly adopts: boolean;
  /** Throws if the settings are wrong for it. */
  prepare(revision: Revision): void;
}

/** All such things in one app: one for each guarded method, route and named policy. */
export class Revisables {
  private readonly all: Revisable[] = [];

  add(revisable: Revisable): void {
    if (revisable.adopts) this.all.push(revisable);
    else this.all.unshift(revisable);
  }

  /** Applies the present settings. If they are invalid, it calls `undo` and throws. */
  revise(undo: () => void): void {
    const revision = new Revision();
    try {
      for (const revisable of this.all) revisable.prepare(revision);
    } catch (fault) {
      for (const rollback of [undo, ...revision.rollbacks]) rollback();
      throw fault;
    }
    for (const commit of revision.commits) commit();
  }
}
