// Makes one AAR of the SDK, the Android sources and the native libraries. scripts/build-android runs it, after
// filling build/jniLibs and build/uniffi. It needs the Android SDK, so the project's tests only check its style.
plugins {
    id("com.android.library") version "8.13.0"
    kotlin("android") version "2.2.21"
    kotlin("plugin.serialization") version "2.2.21"
    `maven-publish`
}

group = "sendoff"
version = "0.1.0"

android {
    namespace = "sendoff.android"
    compileSdk = 35

    defaultConfig {
        minSdk = 26
        consumerProguardFiles("consumer-rules.pro")
    }

    compileOptions {
        sourceCompatibility = JavaVersion.VERSION_11
        targetCompatibility = JavaVersion.VERSION_11
    }

    sourceSets.getByName("main") {
        java.srcDirs("../sendoff/src/main/kotlin", "build/uniffi")
        jniLibs.srcDir("build/jniLibs")
    }

    publishing.singleVariant("release")
}

kotlin.compilerOptions.jvmTarget.set(org.jetbrains.kotlin.gradle.dsl.JvmTarget.JVM_11)

// The same versions as in the pom.xml files, which the tests use.
dependencies {
    api("androidx.work:work-runtime:2.10.0")
    api("org.jetbrains.kotlinx:kotlinx-coroutines-android:1.10.2")
    api("org.jetbrains.kotlinx:kotlinx-serialization-json:1.9.0")
    implementation("net.java.dev.jna:jna:5.18.1@aar")
    compileOnly("com.squareup.okhttp3:okhttp:4.12.0")
}

afterEvaluate {
    publishing.publications.create<MavenPublication>("release") { from(components["release"]) }
}
