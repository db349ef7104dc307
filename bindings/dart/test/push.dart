// Push registration against the real registry, and against a function of the app.
import 'dart:async';
import 'dart:convert';

import 'package:sendoff/sendoff.dart';

import 'harness.dart';

PushSchedule hurried({int? retries}) =>
    PushSchedule(retries: retries, waits: (first: instant, cap: instant), triggerGap: instant);

Future<void> reaches<T extends PushState>(Push push) =>
    push.watchStatus().firstWhere((status) => status.overall is T);

Future<void> start(Push push, String user) async {
  await push.setPermission(true);
  await push.signIn(user);
  push.run(Until.stopped).ignore();
}

void claims() {
  claim('push registers with a provider that is empty, hangs and then answers', (world) async {
    final reports = <ErrorReport>[];
    final outbox = await world.keep(Outbox.open(world.store, onError: reports.add));
    final answers = <FutureOr<String?> Function()>[() => '', hang];
    const patience = Duration(seconds: 2);
    final push = await Push.open(
      outbox,
      providers: [
        PushProvider('jpush', () => answers.isEmpty ? 'registration-id' : answers.removeAt(0)()),
      ],
      registry: world.server.url,
      credentials: logIn,
      schedule: PushSchedule(
        waits: (first: instant, cap: instant),
        tokenTimeouts: (triggered: forever, retry: patience),
      ),
    );
    expect((await push.status()).overall is PushWaitingForPermission, true);
    await push.setPermission(true);
    expect((await push.status()).overall is PushWaitingForLogin, true);
    await push.signIn(world.user);
    expect((await push.status()).overall is PushRegistering, true);

    push.run(Until.stopped).ignore();
    await reaches<PushRegistered>(push);
    expect(await world.server.channels(world.user), ['jpush registration-id']);
    expect(
      reports.map(
        (report) => [
          report.provider,
          report.attempt,
          (report.pushState as PushRetrying).retry,
          report.cause,
        ],
      ),
      [
        ['jpush', 1, 1, 'the provider has no token yet'],
        ['jpush', 2, 2, 'the provider timed out'],
      ],
    );
    final figures = (await push.figures())['jpush']!;
    expect(
      [
        figures.succeededByRetry,
        figures.firstAttemptRate,
        figures.finalFailureRate,
        figures.signIns,
      ],
      [
        {2: 1},
        0,
        0,
        1,
      ],
    );
    expect(figures.signInLast! >= patience, true);
  });

  claim('a backup provider registers while the first fails, and a trigger repairs that', (
    world,
  ) async {
    String? token;
    final push = await Push.open(
      await world.open(),
      providers: [
        PushProvider('jpush', () => token ?? (throw StateError('not set up')), priority: 10),
        PushProvider('fcm', () => 'backup-${world.user}'),
      ],
      registry: world.server.url,
      transport: FunctionTransport(forward),
      credentials: logIn,
      schedule: hurried(retries: 1),
    );
    await start(push, world.user);
    final status = await push.watchStatus().firstWhere(
      (status) => status.overall is PushRegistered && status.providers['jpush'] is PushFailed,
    );
    expectText((status.providers['jpush'] as PushFailed).cause, has: 'not set up');

    token = 'main-${world.user}';
    await push.trigger(PushTrigger.tokenChanged);
    await push.watchStatus().firstWhere((status) => status.providers['jpush'] is PushRegistered);
    expect(await world.server.channels(world.user), ['jpush $token', 'fcm backup-${world.user}']);
  });

  claim('signing out unbinds, and the next account gets the token', (world) async {
    final wakes = <Wake>[];
    final outbox = await world.keep(Outbox.open(world.store, scheduler: wakes.add));
    final push = await Push.open(
      outbox,
      providers: [PushProvider('fcm', () => 'shared')],
      registry: world.server.url,
      credentials: logIn,
      schedule: hurried(),
    );
    await push.setPermission(true);
    await push.signIn(world.user);
    expect(wakes.first.account, Push.account);
    await push.run(Until.idle);
    expect(await world.server.channels(world.user), ['fcm shared']);

    await outbox.account(world.user).signOut(Unsent.keep);
    expect((await push.status()).overall is PushWaitingForLogin, true);
    await push.run(Until.idle);
    expect(await world.server.channels(world.user), <String>[]);
    await start(push, world.otherUser);
    await reaches<PushRegistered>(push);
    expect(await world.server.channels(world.otherUser), ['fcm shared']);
  });

  claim("the app's own upload is retried, and is asked to unbind", (world) async {
    final reports = <ErrorReport>[];
    final outbox = await world.keep(Outbox.open(world.store, onError: reports.add));
    final (uploads, unbound) = (<PushUpload>[], Completer<PushUpload>());
    const token = 'a-long-and-private-token';
    Outcome upload(PushUpload upload) {
      if (upload.token == null) unbound.complete(upload);
      return (uploads..add(upload)).length == 1
          ? const Outcome.retry('code 5 for $token')
          : const Outcome.delivered();
    }

    final providers = [PushProvider('vivo', () => token, priority: 3)];
    await expectFailure(Push.open(outbox, providers: providers), ErrorKind.invalid, 'registry');
    final push = await Push.open(
      outbox,
      providers: providers,
      upload: upload,
      credentials: logIn,
      schedule: hurried(),
    );
    await start(push, world.user);
    await reaches<PushRegistered>(push);
    final [first, second] = uploads;
    expect(
      [second.token, second.provider, second.priority, second.account, second.installation],
      [token, 'vivo', 3, world.user, await push.installation()],
    );
    expect([second.counter > first.counter, second.credentials!.account], [true, world.user]);
    expectText(jsonEncode(reports), has: 'code 5', lacks: token);

    for (final trigger in PushTrigger.values) {
      await push.trigger(trigger);
    }
    await push.signOut();
    final unbind = await unbound.future;
    expect([unbind.secret, unbind.credentials], [first.secret, null]);
  });
}
