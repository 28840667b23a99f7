/** Escapes what a `text` column cannot hold: NUL and lone surrogates. Ordinary names stay as they are. */
export const toStoredText = (text: string): string => JSON.stringify(text).slice(1, -1);

export const fromStoredText = (stored: string): string => JSON.parse(`"${stored}"`) as string;
