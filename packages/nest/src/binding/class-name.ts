/** The class of an instance or a prototype, or the class itself. */
export function classNameOf(object: object): string {
  return (typeof object === 'function' ? object.name : object.constructor?.name) || 'Object';
}
