// What a worker does, and what the device's events do. It uses nothing of Android.
package sendoff.android

import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Deferred
import kotlinx.coroutines.async
import kotlinx.coroutines.currentCoroutineContext
import kotlinx.coroutines.ensureActive
import kotlinx.coroutines.launch
import kotlinx.coroutines.sync.Mutex
import kotlinx.coroutines.sync.withLock
import sendoff.Account
import sendoff.Condition
import sendoff.ErrorKind
import sendoff.Outbox
import sendoff.Runner
import sendoff.Scheduler
import sendoff.SendoffException
import sendoff.Until
import sendoff.push.Push
import sendoff.push.Trigger
import java.util.concurrent.ConcurrentHashMap
import java.util.concurrent.CopyOnWriteArrayList
import kotlin.time.Duration.Companion.minutes

/** WorkManager stops a worker after about 10 minutes. */
private val DEADLINE = 8.minutes

/** A worker's answer. There is no failure, because a failure also ends the work that is chained behind it. */
internal enum class Verdict { SUCCESS, RETRY }

internal class Opened(val outbox: Outbox, val push: Push?, val scheduling: Scheduling)

internal class Background(
    private val scope: CoroutineScope,
    private val queue: WorkQueue,
    private val connection: () -> Connection,
    private val open: suspend (Scheduler, Set<Condition>) -> Outbox,
    private val prepare: suspend (Outbox) -> Push?,
    private val runner: (Account) -> Runner,
    private val onFailure: (Throwable) -> Unit,
) {
    private var opening: Deferred<Opened>? = null
    private val runners = ConcurrentHashMap<String, Runner>()
    private val running = CopyOnWriteArrayList<Task.Run>()
    private val reporting = Mutex()

    /** Opens the outbox once, which sweeps. After a failure, as on a locked phone, the next call tries again. */
    suspend fun opened(): Opened = synchronized(this) {
        opening?.takeUnless { it.isCancelled } ?: scope.async { openAndPrepare() }.also { opening = it }
    }.await()

    private suspend fun openAndPrepare(): Opened {
        val scheduling = Scheduling(queue, connection)
        val outbox = open(scheduling, connection().conditions)
        try {
            val push = prepare(outbox)
            // Only now: the wake-ups of a set-up that fails would start workers that repeat it without a pause.
            scope.launch { scheduling.serve(onFailure) }
            return Opened(outbox, push, scheduling)
        } catch (thrown: Throwable) {
            outbox.close()
            throw thrown
        }
    }

    /** What operations meet is never the worker's failure, and "more to do" is new work, not a retry. */
    suspend fun work(task: Task): Verdict {
        val opened = attempt { opened() }.getOrElse { return Verdict.RETRY }
        val failure = attempt {
            when (task) {
                is Task.Run -> run(opened, task)
                is Task.Sweep -> opened.outbox.sweep()
            }
        }.exceptionOrNull()
        opened.scheduling.flush()
        return if ((failure as? SendoffException)?.kind in STORE_IS_UNUSABLE) Verdict.RETRY else Verdict.SUCCESS
    }

    private suspend fun run(opened: Opened, task: Task.Run) {
        running += task
        try {
            reportConditions(opened.outbox)
            if (task.account == Push.ACCOUNT) {
                opened.push?.run(Until.IDLE, DEADLINE)
            } else {
                runners.computeIfAbsent(task.account) { runner(opened.outbox.account(it)) }.run(Until.IDLE, DEADLINE)
            }
        } finally {
            running -= task
        }
    }

    /**
     * The scheduler's word holds while its run lasts. If the outbox could disagree, the run would send nothing and ask
     * for the same run again, without end.
     */
    private suspend fun reportConditions(outbox: Outbox) = reporting.withLock {
        outbox.setConditions(connection().conditions + running.flatMap { it.constraints })
    }

    suspend fun connectionChanged() = attempt {
        val outbox = opened().outbox
        reportConditions(outbox)
        val (conditions, validated) = connection()
        if (Condition.NETWORK in conditions) {
            outbox.networkIsBack()
            // The runs that were asked for while offline wait for a validated network, and would not start.
            if (!validated) outbox.sweep()
        }
    }

    suspend fun cameToForeground(notificationsAllowed: Boolean) = attempt {
        val opened = opened()
        reportConditions(opened.outbox)
        opened.push?.setPermission(notificationsAllowed)
        opened.push?.trigger(Trigger.FOREGROUND)
    }

    /** Reports a failure and answers it. The caller's own cancellation passes through. */
    private suspend fun <T> attempt(action: suspend () -> T): Result<T> = runCatching { action() }.onFailure {
        currentCoroutineContext().ensureActive()
        onFailure(it)
    }
}

private val STORE_IS_UNUSABLE = setOf(ErrorKind.BUSY, ErrorKind.DISK_FULL, ErrorKind.IO, ErrorKind.DAMAGED)
