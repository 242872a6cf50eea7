/** The guard of a Date. Its view is a second Date, because `new Date(proxy)` would lose the milliseconds. */

import { Guard, guardOf } from "./guard.js";
import { GUARD } from "./kinds.js";

const SETTERS: PropertyDescriptorMap = {};
for (const name of Object.getOwnPropertyNames(Date.prototype).filter((each) => each.startsWith("set"))) {
  SETTERS[name] = {
    value(this: Date, ...given: unknown[]) {
      return guardOf<DateGuard>(this).alter((raw) => Reflect.apply(Reflect.get(raw, name), raw, given));
    },
  };
}

export class DateGuard extends Guard<Date> {
  protected override makeView(): Date {
    return Object.freeze(Object.defineProperties(new Date(this.raw), { ...SETTERS, [GUARD]: { value: this } }));
  }

  alter(setter: (raw: Date) => number): number {
    this.checkWritable();
    const before = this.raw.getTime();
    this.owner.undo.push(() => this.moveTo(before));
    return this.moveTo(setter(this.raw));
  }

  private moveTo(time: number): number {
    return Date.prototype.setTime.call(this.view, this.raw.setTime(time));
  }
}
