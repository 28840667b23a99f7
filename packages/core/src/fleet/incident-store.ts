/** How long a store keeps a record after its last change, and how many it keeps. */
export const INCIDENT_BOUNDS = { keepMs: 86_400_000, maxRecords: 1_000 } as const;

/** Where each process leaves what it saw of an outage. Each method is atomic. */
export interface IncidentStore {
  /** Replaces the record with this id. A full store drops its minor records first, and then the oldest. */
  save(id: string, record: string, isMinor: boolean): Promise<unknown>;
  /** The records that were saved in the last `withinMs`. */
  read(withinMs: number): Promise<string[]>;
}
