/** What `runOnce` accepts. */
export interface RunOnceOptions {
  /** Tells apart several uses by one method in one run. It must be the same when the work runs again. Default: none. */
  readonly name?: string;
}

type Callable = (...args: never[]) => unknown;

/** A value as it comes back from JSON: a `Date` is a string, and an instance has lost its methods. */
export type AsJson<Value> = unknown extends Value
  ? Value
  : Value extends { toJSON(): infer Json }
    ? Json
    : Value extends Callable
      ? undefined
      : Value extends string | number | boolean
        ? Value
        : Value extends readonly unknown[]
          ? { [Index in keyof Value]: AsJson<Value[Index]> }
          : Value extends object
            ? {
                [Key in keyof Value as Value[Key] extends Callable ? AnyOnly<Value[Key], Key> : Key]: AsJson<
                  Value[Key]
                >;
              }
            : Value;

/** Keeps the key of a field of type `any`, which would pass for a method. */
type AnyOnly<Field, Key> = unknown extends Field ? Key : never;
