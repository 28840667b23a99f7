import type { Action, DashboardData, Health, Resolution } from '../src/api/payload.js';

/** A CSS class that gives a colour. */
export type Tone = Health | 'idle';

/** What the operator has chosen to see. */
export interface View {
  readonly search: string;
  readonly dependency: string;
  readonly page: number;
  readonly revision: string;
  /** The latest action on each ticket. */
  readonly followed: ReadonlyMap<string, Action>;
  readonly showsAll: boolean;
}

export type ChangeView = (changes: Partial<View>, options?: { readonly isTyping: boolean }) => void;

/** Asks the operator the question, and sends the action if they confirm it. */
export type Act = (action: Action, id: string, question: string, resolution?: Resolution) => void;

/** The props of a section that the operator can use. */
export interface SectionProps {
  readonly data: DashboardData;
  readonly view: View;
  readonly change: ChangeView;
  readonly act: Act;
}
