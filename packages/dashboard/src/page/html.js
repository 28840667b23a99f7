// Preact keeps each element from one second to the next, and puts all text in as text.
import htm from 'htm';
import { h } from 'preact';

export const html = htm.bind(h);
