/// A durable outbox on SQLite. Hand it a write: the write reaches the server and takes effect once,
/// or ends in a state that a person can see and fix.
///
/// Start at [Outbox.open]. Every decision is made by Sendoff's Rust library, on threads of its own;
/// this package only converts. Failures are [SendoffException]s.
library;

import 'dart:async';
import 'dart:convert';
import 'dart:ffi';
import 'dart:io' show Platform;
import 'dart:isolate';
import 'dart:typed_data';

part 'src/account.dart';
part 'src/attempt.dart';
part 'src/callbacks.dart';
part 'src/errors.dart';
part 'src/json.dart';
part 'src/message.dart';
part 'src/native.dart';
part 'src/operation.dart';
part 'src/outbox.dart';
part 'src/push.dart';
part 'src/push_state.dart';
part 'src/runner.dart';
part 'src/session.dart';
part 'src/source.dart';
part 'src/states.dart';
part 'src/views.dart';
