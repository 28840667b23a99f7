import { type Subject, work } from '../scenarios.js';

export function create(): Subject {
  return (input) => work(input);
}
