const LONGEST_REMEMBERED = 4_000;
const MAX_TEXTS = 1_000;

/**
 * Remembers what was made of up to 1,000 short texts, since an app sends the same ones again and again.
 * A full cache starts afresh, which costs less than keeping the order of use at each call.
 */
export class TextCache<Value extends object> {
  private readonly remembered = new Map<string, Value>();

  constructor(private readonly compute: (text: string) => Value) {}

  get(text: string): Value {
    if (text.length > LONGEST_REMEMBERED) return this.compute(text);
    return this.remembered.get(text) ?? this.remember(text);
  }

  private remember(text: string): Value {
    const value = this.compute(text);
    if (this.remembered.size >= MAX_TEXTS) this.remembered.clear();
    this.remembered.set(text, value);
    return value;
  }
}
