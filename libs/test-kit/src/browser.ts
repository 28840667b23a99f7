import { afterAll, beforeAll } from '@jest/globals';
import { type Browser, chromium, type Page } from 'playwright-core';
import { afterTest } from './fixtures.js';
import { describeWith, findProgram } from './programs.js';

export const describeWithChromium = describeWith('chromium', 'install it (Debian: apt-get install chromium)');

export interface OpenPage {
  readonly page: Page;
  /** Waits until such an element has this text. */
  readonly sees: (selector: string, text: string | RegExp) => Promise<void>;
}

/** Starts a browser for the tests around it. Gives the function that opens a page, which is closed when its test ends. */
export function useBrowser(): (url: string) => Promise<OpenPage> {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: findProgram('chromium'), args: ['--disable-quic'] });
  });
  afterAll(() => browser.close());
  return async (url) => {
    const page = await browser.newPage();
    afterTest(() => page.close());
    await page.goto(url);
    return { page, sees: (selector, hasText) => page.locator(selector, { hasText }).first().waitFor() };
  };
}

/** Says yes to every dialog, and gives the list that their texts are added to. */
export function acceptDialogs(page: Page): string[] {
  const texts: string[] = [];
  page.on('dialog', (dialog) => {
    texts.push(dialog.message());
    void dialog.accept();
  });
  return texts;
}
