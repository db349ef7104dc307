# JNA finds these by name.
-keep class com.sun.jna.** { *; }
-keep class sendoff.ffi.** { *; }
-dontwarn java.awt.**

# WorkManager stores the worker's name, and Sendoff's own names are spelled from those of enum constants.
-keepnames class sendoff.android.SendoffWorker
-keepclassmembers enum sendoff.** { *; }

# OkHttp is optional.
-dontwarn okhttp3.**
-dontwarn okio.**
