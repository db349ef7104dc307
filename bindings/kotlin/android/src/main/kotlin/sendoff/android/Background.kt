// What a worker does, and what the device's events do. It uses nothing of Android.
package sendoff.android

import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Deferred
import kotlinx.coroutines.NonCancellable
import kotlinx.coroutines.async
import kotlinx.coroutines.currentCoroutineContext
import kotlinx.coroutines.ensureActive
import kotlinx.coroutines.launch
import kotlinx.coroutines.sync.Mutex
import kotlinx.coroutines.sync.withLock
import kotlinx.coroutines.withContext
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

/** What decides whether sending costs the user money. Only the device's present network says whether these hold. */
private val OF_COST = setOf(Condition.UNMETERED, Condition.NOT_ROAMING)

/** A worker's answer. There is no failure, because a failure also ends the work that is chained behind it. */
internal enum class Verdict { SUCCESS, RETRY }

internal class Opened(val outbox: Outbox, val push: Push?, val scheduling: Scheduling)

internal class Background(
    private val scope: CoroutineScope,
    private val queue: WorkQueue,
    private val connection: () -> Connection,
    private val open: suspend (Scheduler, Set<Condition>) -> Outbox,
    private val prepare: suspend (Outbox) -> Push?,
    private val newRunner: (Account) -> Runner,
    private val onFailure: (failure: Throwable, account: String?) -> Unit,
) {
    private var opening: Deferred<Opened>? = null
    private val runners = ConcurrentHashMap<String, Runner>()
    private val running = CopyOnWriteArrayList<Task.Run>()
    private val reporting = Mutex()

    /** Opens the outbox once, which sweeps. After a failure, as on a locked phone, the next call tries again. */
    suspend fun opened(): Opened = synchronized(this) {
        opening?.takeUnless { it.isCancelled } ?: scope.async { openAndPrepare() }.also { opening = it }
    }.await()

    suspend fun start() = attempt { opened() }

    /** The account's one runner, which is made anew if the app has closed it. */
    suspend fun runner(account: String): Runner {
        val outbox = opened().outbox
        val runner = runners.compute(account) { _, kept ->
            kept?.takeUnless { it.isClosed } ?: newRunner(outbox.account(account))
        }
        return checkNotNull(runner)
    }

    private suspend fun openAndPrepare(): Opened {
        val scheduling = Scheduling(queue, connection)
        val outbox = open(scheduling, connection().conditions)
        try {
            val push = prepare(outbox)
            // Only now: the wake-ups of a set-up that fails would start workers that repeat it without a pause.
            scope.launch { scheduling.serve { onFailure(it, null) } }
            return Opened(outbox, push, scheduling)
        } catch (thrown: Throwable) {
            outbox.close()
            throw thrown
        }
    }

    /** What operations meet is never the worker's failure, and "more to do" is new work, not a retry. */
    suspend fun work(task: Task): Verdict {
        val account = (task as? Task.Run)?.account
        val opened = attempt(account) { opened() }.getOrElse { return Verdict.RETRY }
        val failure = attempt(account) {
            when (task) {
                is Task.Run -> run(opened, task)
                is Task.Sweep -> opened.outbox.sweep()
            }
        }.exceptionOrNull()
        opened.scheduling.flush()
        return if ((failure as? SendoffException)?.kind in STORE_IS_UNUSABLE) Verdict.RETRY else Verdict.SUCCESS
    }

    private suspend fun run(opened: Opened, task: Task.Run) {
        if (!connection().conditions.containsAll(task.constraints intersect OF_COST)) {
            return opened.scheduling.putOff(task)
        }
        running += task
        try {
            reportConditions(opened.outbox)
            if (task.account == Push.ACCOUNT) {
                opened.push?.run(Until.IDLE, DEADLINE)
            } else {
                runner(task.account).run(Until.IDLE, DEADLINE)
            }
        } finally {
            running -= task
            withContext(NonCancellable) { reportConditions(opened.outbox) }
        }
    }

    /**
     * The scheduler's word holds while its run lasts. If the outbox could disagree, the run would send nothing and ask
     * for the same run again, without end. [OF_COST] is the exception, for which [run] puts the work off instead.
     */
    private suspend fun reportConditions(outbox: Outbox) = reporting.withLock {
        outbox.setConditions(connection().conditions + running.flatMap { it.constraints - OF_COST })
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
    private suspend fun <T> attempt(account: String? = null, action: suspend () -> T): Result<T> =
        runCatching { action() }.onFailure {
            currentCoroutineContext().ensureActive()
            onFailure(it, account)
        }
}

private val STORE_IS_UNUSABLE = setOf(ErrorKind.BUSY, ErrorKind.DISK_FULL, ErrorKind.IO, ErrorKind.DAMAGED)
