/** How failures are answered and reported. */
export interface ErrorOptions {}

export const errorShape = {};
