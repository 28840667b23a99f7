import type { Action, ActionOutcome, DashboardData, Health, Resolution } from '../src/api/payload.js';

/** A CSS class that gives a colour. */
export type Tone = Health | 'idle';

/** An action that the operator took on this page, and what is known of it. */
export interface Attempt {
  readonly action: Action;
  readonly at: number;
  /** That of the dead letter which the operator saw. */
  readonly diedAt: string | undefined;
  readonly outcome: ActionOutcome | 'sending';
  readonly reason?: string | undefined;
}

/** What the operator has chosen to see. */
export interface View {
  readonly search: string;
  /** What is in the search field. It becomes `search` after a pause in the typing. */
  readonly typed: string;
  readonly dependency: string;
  readonly page: number;
  readonly revision: string;
  /** The latest action on each ticket. */
  readonly followed: ReadonlyMap<string, Attempt>;
  /** The latest action on each circuit. */
  readonly circuits: ReadonlyMap<string, Attempt>;
  readonly showsAll: boolean;
  readonly showsAllIncidents: boolean;
}

export type ChangeView = (changes: Partial<View>) => void;

/** Asks the operator the question, and sends the action if they confirm it. */
export type Act = (action: Action, id: string, question: string, resolution?: Resolution) => void;

/** The props of a section that the operator can use. */
export interface SectionProps {
  readonly data: DashboardData;
  readonly view: View;
  readonly change: ChangeView;
  readonly act: Act;
  /** Searches for a request id or a ticket, and scrolls to what is found. */
  readonly search: (id: string) => void;
}
