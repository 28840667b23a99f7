import { expect, it } from '@jest/globals';
import { Controller, Get, Inject, Injectable, Res, UnauthorizedException } from '@nestjs/common';
import { JwtModule, JwtService } from '@nestjs/jwt';
import { CircuitBreaker, ResilienceService } from 'nestjs-breakwater';
import { DashboardModule } from 'nestjs-breakwater/dashboard';
import { acceptDialogs, describeWithChromium, useBrowser } from '../../../libs/test-kit/src/browser.js';
import { startApp } from '../../../libs/test-kit/src/nest-app.js';

const REFUSALS = {
  'answers 401': () => undefined,
  'redirects to a sign-in page': (response) => response.redirect('/welcome'),
};

describeWithChromium('with a guard whose token expires while the page is open', () => {
  const open = useBrowser();

  it.each(Object.entries(REFUSALS))(
    'and which then %s, says so, does nothing, and goes on after a sign-in',
    async (_name, refuse) => {
      @Injectable()
      class OperatorGuard {
        constructor(@Inject(JwtService) readonly jwt) {}
        async canActivate(context) {
          const http = context.switchToHttp();
          const token = /token=([^;]+)/.exec(http.getRequest().headers.cookie)?.[1];
          return this.jwt.verifyAsync(token).catch(() => {
            refuse(http.getResponse());
            throw new UnauthorizedException();
          });
        }
      }
      @Controller()
      class Routes {
        constructor(@Inject(JwtService) readonly jwt) {}
        @Get('sign-in') signIn(@Res() response) {
          response.cookie('token', this.jwt.sign({}, { expiresIn: 6 })).redirect('/breakwater');
        }
        @Get('welcome') welcome() {
          return {};
        }
        @CircuitBreaker({ name: 'payments' }) async pay() {}
      }
      const jwt = JwtModule.register({ secret: 'for this test' });
      const { app, url } = await startApp('express', {
        imports: [jwt, DashboardModule.register({ guard: OperatorGuard, imports: [jwt], actions: true })],
        controllers: [Routes],
      });
      const { page, sees } = await open(`${url}/sign-in`);
      await sees('#summary', 'No dependency is failing');
      await sees('#summary.bad', /^Data from \d\d:\d\d:\d\d. Access is refused: sign in again$/);

      acceptDialogs(page);
      await page.getByRole('button', { name: 'Force open' }).click();
      await sees('.card [role=status]', 'Force open: refused Nothing was done. Sign in again.');
      expect(app.get(ResilienceService).breaker('payments').state).toBe('closed');
      await page.evaluate(() => fetch('/sign-in'));
      await sees('#summary', 'No dependency is failing');
    },
  );
});
