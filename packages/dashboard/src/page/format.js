const NAMES_SHOWN = 3;
const NUMBERS = [1, 0].map((maximumFractionDigits) => new Intl.NumberFormat('en', { maximumFractionDigits }));

export const count = (value) => NUMBERS[value < 10 ? 0 : 1].format(value);
export const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const duration = (ms) => (ms >= 1_000 ? `${count(ms / 1_000)} s` : `${count(ms)} ms`);
export const clock = (at) => new Date(at).toLocaleTimeString('en-GB');

export function listed(names, separator = ', ') {
  const more = names.length - NAMES_SHOWN;
  return [...names.slice(0, NAMES_SHOWN), ...(more > 0 ? [`and ${more} more`] : [])].join(separator);
}
