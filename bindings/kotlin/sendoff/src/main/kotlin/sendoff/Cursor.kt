// Learning what became of operations, at least once.
package sendoff

import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.MutableStateFlow
import kotlinx.coroutines.flow.first
import kotlinx.coroutines.flow.flow
import kotlinx.coroutines.flow.update

internal const val PAGE = 256

/** A named, durable place in an account's receipts: read one, apply it to the app's own data, then acknowledge it. */
class Cursor internal constructor(private val bridge: Bridge, private val place: Array<Pair<String, String>>) {
    private val acknowledged = MutableStateFlow(0L)

    /** Up to [limit] receipts that are not acknowledged, oldest first. */
    suspend fun read(limit: Int = PAGE): List<Receipt> = bridge.get("cursor_read", *place, "limit" to limit)

    /** Like [read], but waits until there is at least one. */
    suspend fun next(): List<Receipt> = bridge.get("cursor_next", *place)

    /**
     * The receipts that are not acknowledged, and each new one. The collector must [acknowledge] them on this object,
     * or the flow pauses. It does not acknowledge by itself: behind a buffer, that could come before the app's write.
     */
    fun receipts(): Flow<Receipt> = flow {
        while (true) {
            val page = next()
            page.forEach { emit(it) }
            acknowledged.first { it >= page.last().number }
        }
    }

    /** Moves the cursor past the receipt with this [number][Receipt.number], and all before it. */
    suspend fun acknowledge(number: Long) {
        bridge.tell("cursor_acknowledge", *place, "number" to number)
        acknowledged.update { maxOf(it, number) }
    }

    /** Deletes the cursor, so that it keeps no receipt from being pruned. */
    suspend fun remove() = bridge.tell("cursor_remove", *place)
}
