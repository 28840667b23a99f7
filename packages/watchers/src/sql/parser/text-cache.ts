import { LRUCache } from '../../../../platform/src/internal.js';

const LONGEST_REMEMBERED = 4_000;

/** Remembers what was made of the last 1,000 short texts, since an app sends the same ones again and again. */
export class TextCache<Value extends object> {
  private readonly remembered = new LRUCache<string, Value>({ maxSize: 1_000, sizeCalculation: () => 1 });

  constructor(private readonly compute: (text: string) => Value) {}

  get(text: string): Value {
    if (text.length > LONGEST_REMEMBERED) return this.compute(text);
    let value = this.remembered.get(text);
    if (!value) this.remembered.set(text, (value = this.compute(text)));
    return value;
  }
}
